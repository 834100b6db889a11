apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
  label: {team: web} # error metadata.label
