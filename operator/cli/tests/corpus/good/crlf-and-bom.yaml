apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  replicas: 2
  config:
    maxmemory-policy: allkeys-lru # für Sitzungen
