apiVersion: cache.larder.dev/v1alpha1
kind: Memcached
metadata:
  name: pages
  annotations:
    cache.larder.dev/v1-fields: "{" # error metadata.annotations[cache.larder.dev/v1-fields]
spec:
  size: 2
