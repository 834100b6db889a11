apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  config:
    maxmemroy-policy: allkeys-lru # error spec.config[maxmemroy-policy]
    requirepass: secret # error spec.config[requirepass]
    save: "1 1\nport 1" # error spec.config[save]
    maxmemory: 2gb # error spec.config[maxmemory]
