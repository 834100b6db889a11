apiVersion: cache.ladrer.dev/v1 # error apiVersion
kind: RedisCluster
metadata:
  name: shop
