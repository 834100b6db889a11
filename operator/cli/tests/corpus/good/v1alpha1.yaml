apiVersion: cache.larder.dev/v1alpha1
kind: Memcached
metadata:
  name: pages
spec:
  size: 1 # warning spec.size
  containerPort: 11211
