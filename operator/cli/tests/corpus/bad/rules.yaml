apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  version: "7.2" # error spec.version
  resources:
    limits:
      memory: 512m # error spec.resources.limits.memory
  storage:
    size: 5 # error spec.storage.size
