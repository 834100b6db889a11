apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
	# error
  replicas: 3
