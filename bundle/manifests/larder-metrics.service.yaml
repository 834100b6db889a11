# Written by `cargo xtask generate`. Change the Rust source instead.
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: larder
    app.kubernetes.io/version: 0.1.0
  name: larder-metrics
spec:
  clusterIP: None
  ports:
  - appProtocol: http
    name: http
    port: 8080
    targetPort: http
  selector:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: larder
