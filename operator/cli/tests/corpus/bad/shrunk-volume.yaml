apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: orders
spec:
  engine: redis
  version: "8.8"
  storage:
    size: 5G # error spec.storage.size
    storageClassName: fast # error spec.storage.storageClassName
