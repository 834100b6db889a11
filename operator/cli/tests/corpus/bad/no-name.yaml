apiVersion: cache.larder.dev/v1
kind: Memcached
metadata: # error metadata.name
  labels: {team: web}
