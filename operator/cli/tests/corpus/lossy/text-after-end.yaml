apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
...
apiVersion: cache.larder.dev/v1 # error
kind: RedisCluster
metadata:
  name: cart
