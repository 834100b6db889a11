apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: orders
spec:
  engine: valkey # error spec.engine
  version: "9.1"
  storage: {size: 5Gi, storageClassName: standard}
