# Three Valkey pods with automatic failover. The Secret shop-redis has the address and password.
apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  replicas: 3
