apiVersion: cache.larder.dev/v1beta1 # error apiVersion
kind: RedisCluster
metadata:
  name: shop
