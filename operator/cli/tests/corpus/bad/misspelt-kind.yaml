apiVersion: cache.larder.dev/v1
kind: Rediscluster # error kind
metadata:
  name: shop
