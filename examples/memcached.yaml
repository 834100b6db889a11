# Three Memcached pods. The Secret pages-memcached lists their addresses.
apiVersion: cache.larder.dev/v1
kind: Memcached
metadata:
  name: pages
spec:
  replicas: 3
  resources:
    limits: {memory: 256Mi}
  config:
    maxItemSize: 2Mi
