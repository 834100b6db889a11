apiVersion: v1
kind: Service
metadata:
  name: store
spec:
  selector: {app: store}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
spec:
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      nodeSelector: {topology.kubernetes.io/zone: zone2}
      securityContext: {runAsUser: 1234, runAsGroup: 1234, fsGroup: 1234}
      containers:
        - name: valkey
          image: registry.lab:5000/valkey:9.1
          args: [valkey-server, --appendonly, "yes", --appendfsync, always, --protected-mode, "no"]
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
