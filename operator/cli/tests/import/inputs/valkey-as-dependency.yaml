web: {replicas: 4}
valkey:
  architecture: standalone
  auth: {password: hunter2}
  commonAnnotations: {url: "redis://:hunter2@old"}
  image: {tag: 8.1.3}
  networkPolicy: {allowExternal: false}
  tls: {enabled: true, existingSecret: old-tls, authClients: false}
  primary:
    resourcesPreset: medium
    persistence: {enabled: false}
    service:
      type: LoadBalancer
      loadBalancerSourceRanges: [192.0.2.0/24]
