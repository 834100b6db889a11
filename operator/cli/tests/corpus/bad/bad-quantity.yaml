apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  resources:
    limits:
      memory: 1GB # error spec.resources.limits[memory]
