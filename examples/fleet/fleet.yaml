# For `kubectl larder fleet`. A cluster is in the first ring that selects it.
catalog:
  image: registry.example.com/team/larder-catalog:current
  publicKey: cosign.pub
chartRepository: https://charts.example.com/larder
chartKeyring: chart.gpg
clusters:
  - context: staging
    labels: {tier: canary}
  - context: europe
    labels: {tier: production}
    olm: v1
  - context: edge
    labels: {tier: production}
    helm:
      values: {replicas: 1}
rings:
  - name: canary
    selector: {matchLabels: {tier: canary}}
    channel: preview
    soak: 30m
  - name: production
    selector: {}
    soak: 2h
