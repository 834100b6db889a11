apiVersion: v1
kind: Pod
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: redisbackup
    cache.larder.dev/kind: RedisBackup
    cache.larder.dev/name: shop
  name: backup-removal-0a1b2c3d
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisBackup
    name: shop
    uid: 0a1b2c3d-uid
spec:
  automountServiceAccountToken: false
  containers:
  - command:
    - /larder-agent
    - store
    env:
    - name: LARDER_WORK
      value: '{"endpoint":null,"region":"north","url":"s3://bucket/$$(HOME)","verb":"remove"}'
    envFrom:
    - secretRef:
        name: keys
    image: larder:1
    name: remove
    resources:
      limits:
        cpu: 500m
        memory: 64Mi
      requests:
        cpu: 10m
        memory: 64Mi
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
    terminationMessagePolicy: FallbackToLogsOnError
  enableServiceLinks: false
  restartPolicy: OnFailure
  securityContext:
    fsGroup: 999
    fsGroupChangePolicy: OnRootMismatch
    runAsGroup: 999
    runAsNonRoot: true
    runAsUser: 999
    seccompProfile:
      type: RuntimeDefault
