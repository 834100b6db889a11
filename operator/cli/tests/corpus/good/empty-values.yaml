apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  resources:
    limits: {memory: 1Gi, cpu: null} # warning spec.resources.limits[cpu]
  config: # warning spec.config
