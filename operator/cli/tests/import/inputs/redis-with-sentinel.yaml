architecture: replication
commonLabels: {team: "0815", critical: "on", app.kubernetes.io/instance: old}
image: {tag: 7.2.5-debian-12-r0}
auth:
  existingSecret: carts-redis
  existingSecretPasswordKey: pw
commonConfiguration: |-
  # Kept on disk.
  appendonly yes
  save ""
  maxmemory-policy volatile-ttl
replica:
  replicaCount: 3
  disableCommands: [FLUSHALL, KEYS]
  extraFlags: ["--tcp-keepalive 60", "--lazyfree-lazy-expire", "yes"]
  persistence: {size: 20Gi, storageClass: fast}
  podAntiAffinityPreset: hard
  podAnnotations: {checks: '{"password": "hunter2"}', owner: carts}
  resources:
    limits: {memory: 4Gi, cpu: 1.5}
  livenessProbe: {periodSeconds: 3}
sentinel: {enabled: true, masterSet: carts, quorum: 2}
metrics: {enabled: true}
