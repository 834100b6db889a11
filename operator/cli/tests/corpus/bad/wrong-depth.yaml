apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  limits: # error spec.limits
    memory: 1Gi
