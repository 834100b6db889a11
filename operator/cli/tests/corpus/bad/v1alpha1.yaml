apiVersion: cache.larder.dev/v1alpha1
kind: Memcached
metadata:
  name: pages
spec:
  size: 300 # error spec.size
  containerPort: 11212 # error spec.containerPort
