apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  replicas: 1 # warning spec.replicas
  resources: # warning spec.resources.limits.memory
    requests: {memory: 1Gi}
