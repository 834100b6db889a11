apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  storage: # error spec.storage.size
    storageClassName: standard
