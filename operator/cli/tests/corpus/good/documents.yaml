# Comments, empty documents and other kinds.
---
---
apiVersion: v1
kind: ConfigMap
metadata: {name: notes}
data:
  Makefile: |
    all:
    	echo ---
--- # the caches
apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
spec:
  replicas: 2
  config:
    maxmemory-policy: allkeys-lru # für Sitzungen
...
---
apiVersion: cache.larder.dev/v1
kind: Memcached
metadata:
  name: pages
spec:
  replicas: 2
---
