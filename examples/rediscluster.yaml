# Three Valkey pods with automatic failover. The Secret shop-redis says how to connect.
apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  replicas: 3
