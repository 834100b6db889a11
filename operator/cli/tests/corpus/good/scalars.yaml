apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  replicas: 3.0
  version: !!str 9.1
  failover: {fenceSeconds: 0o17, hangSeconds: 1_000}
  sentinel: {allowAnonymous: on}
  config: {activedefrag: no, hz: 0x10}
  storage: {size: 1e9}
---
apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: cart
spec:
  replicas: 040
