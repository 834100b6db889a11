apiVersion: cache.larder.dev/v1
kind: Memcached
metadata:
  name: pages
spec:
  size: 3 # error spec.size
