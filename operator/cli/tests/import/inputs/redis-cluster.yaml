usePassword: false
cluster: {nodes: 9, replicas: 2}
persistence: {size: 2Gi}
redis:
  configmap: |
    maxmemory 2gb
    cluster-node-timeout 5000
