apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: orders
spec:
  engine: redis
  version: "7.0" # error spec.version
  storage: {size: 5Gi, storageClassName: standard}
