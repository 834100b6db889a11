apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  replicas: 5
  engine: valkey
  replicas: 2 # error spec.replicas
