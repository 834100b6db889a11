apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  resources:
    requests:
      cpu: 0.5 # error spec.resources.requests[cpu]
