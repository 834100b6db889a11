apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: shop
  labels: &labels {team: web, 1: one}
spec:
  resources:
    limits: &limits {memory: 1Gi, cpu: 1}
    requests:
      <<: *limits
      cpu: 250m
  service: {labels: *labels}
