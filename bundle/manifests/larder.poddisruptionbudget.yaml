# Written by `cargo xtask generate`. Change the Rust source instead.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: larder
    app.kubernetes.io/version: 0.1.0
  name: larder
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: operator
      app.kubernetes.io/name: larder
  unhealthyPodEvictionPolicy: AlwaysAllow
