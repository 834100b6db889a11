# Redis with volumes, a password of your own, and Sentinel discovery. Create the password first:
#   kubectl create secret generic orders-password --from-literal=password="$(openssl rand -hex 24)"
apiVersion: cache.larder.dev/v1
kind: RedisCluster
metadata:
  name: orders
spec:
  engine: redis
  version: "8.8"
  resources:
    requests: {cpu: 250m}
    limits: {memory: 1Gi}
  storage:
    size: 5Gi
  config:
    notify-keyspace-events: Ex
    slowlog-max-len: 512
  auth:
    passwordSecretRef: {name: orders-password, key: password}
  sentinel:
    masterName: orders
  podTemplate:
    metadata:
      labels: {team: checkout}
