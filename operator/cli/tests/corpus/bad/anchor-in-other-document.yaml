apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec: &spec {replicas: 2}
---
apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: cart
spec: *spec # error
