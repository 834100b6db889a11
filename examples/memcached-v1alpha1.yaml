# The Operator SDK's sample, with only its API group changed.
apiVersion: cache.larder.dev/v1alpha1
kind: Memcached
metadata:
  name: memcached-sample
spec:
  size: 3
