# Three shards, each with a primary and a replica. Clients must support cluster mode.
apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: catalogue
spec:
  shards: 3
  replicas: 2
