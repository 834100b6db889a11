apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
  labels:
    team: web shop # error metadata.labels[team]
  annotations:
    a/b/c: x # error metadata.annotations[a/b/c]
