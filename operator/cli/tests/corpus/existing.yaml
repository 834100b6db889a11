# What the cluster already holds. A manifest with one of these names is an update.
apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: orders
  annotations: {cache.larder.dev/paused: "true"}
spec:
  engine: redis
  version: "8.8"
  storage: {size: 5Gi, storageClassName: standard}
---
apiVersion: cache.larder.dev/v1
kind: Memcached
metadata:
  name: sessions
  annotations: {cache.larder.dev/paused: "true"}
spec:
  replicas: 2
  config: {threads: 2}
