apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
    	
spec:
  replicas:	3	# Tabs may separate, but not indent.
