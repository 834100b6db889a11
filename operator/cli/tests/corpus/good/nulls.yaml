apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
  creationTimestamp: null
  labels:
spec:
  replicas:
  version: ~
  storage: null
  resources:
  failover: {fenceSeconds: null}
status: {}
