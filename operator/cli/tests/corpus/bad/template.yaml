apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: {{ .Release.Name }} # error
