apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
  annotations: {runbook: https://example.com/?page=cache} # error
