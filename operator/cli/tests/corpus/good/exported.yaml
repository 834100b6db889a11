apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
  generation: 4
  creationTimestamp: 2026-01-31T12:00:00Z
spec:
  replicas: 2
status:
  phase: Ready
  conditions:
    - {type: Ready, status: "True"}
