apiVersion: cache.larder.dev/v1alpha1
kind: Memcached
metadata:
  name: sessions
spec:
  size: 4
