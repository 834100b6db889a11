apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: notes}}
  - apiVersion: cache.larder.dev/v1
    kind: Memcached
    metadata: {name: pages}
    spec:
      config:
        maxItemSize: 2Gi # error spec.config.maxItemSize
