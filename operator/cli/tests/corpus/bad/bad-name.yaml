apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: Shop_Cache # error metadata.name
