apiVersion: v1
kind: List
items:
  - apiVersion: cache.larder.dev/v1
    kind: MemcachedList
    items:
      - metadata: {name: pages} # error
