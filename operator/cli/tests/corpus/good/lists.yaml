apiVersion: v1
kind: List
items:
  - {apiVersion: cache.larder.dev/v1, kind: Memcached, metadata: {name: pages}}
---
apiVersion: cache.larder.dev/v1
kind: RedisClusterList
items:
  - metadata: {name: shop}
