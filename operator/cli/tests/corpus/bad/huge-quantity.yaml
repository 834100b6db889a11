apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  storage: {size: "1e99"} # error spec.storage.size
