{{- /* Written by `cargo xtask generate`. Change the Rust source instead. */}}
{{- if .Values.crds.install }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: larder
  name: redisbackups.cache.larder.dev
spec:
  group: cache.larder.dev
  names:
    kind: RedisBackup
    plural: redisbackups
    singular: redisbackup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.bytes
      name: Bytes
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: One backup of a RedisCluster, in the store that the cluster names.
        properties:
          spec:
            description: Which cluster to back up.
            properties:
              clusterName:
                description: A RedisCluster in the same namespace, which has `spec.backup`. It cannot be changed.
                maxLength: 42
                pattern: ^[a-z][a-z0-9-]*$
                type: string
                x-kubernetes-validations:
                - message: cannot be changed; create another RedisBackup
                  rule: self == oldSelf
              whenDeleted:
                default: Retain
                description: What happens to the files in the bucket when this resource is deleted.
                enum:
                - Retain
                - Delete
                type: string
            required:
            - clusterName
            type: object
          status:
            description: How far the backup is, and where.
            nullable: true
            properties:
              bytes:
                description: The size of the RDB file or files, once the backup is complete.
                format: int64
                nullable: true
                type: integer
              conditions:
                description: Ready and Degraded.
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that was judged.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: The condition's name.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              phase:
                description: Pending, Running, and then Ready or Failed for good. Terminating while its files are removed.
                enum:
                - Pending
                - Running
                - Synchronizing
                - Ready
                - Failed
                - Terminating
                - null
                nullable: true
                type: string
              pod:
                description: The pod that it is taken from.
                nullable: true
                type: string
              podUid:
                description: That pod's UID.
                nullable: true
                type: string
              sha256:
                description: The file's checksum, in hex. With shards, the manifest has one for each.
                nullable: true
                type: string
              shards:
                description: 'With shards: where each one is taken from, in place of `pod`.'
                items:
                  properties:
                    index:
                      description: The shard's number.
                      format: int32
                      type: integer
                    pod:
                      description: The pod that it is taken from.
                      type: string
                    podUid:
                      description: That pod's UID.
                      type: string
                    slots:
                      description: The hash slots in its file.
                      type: string
                  required:
                  - index
                  - pod
                  - podUid
                  - slots
                  type: object
                type: array
              store:
                description: The backup's own folder. A RedisCluster's `restore.store` takes it as it is.
                nullable: true
                properties:
                  endpoint:
                    description: The address of a server other than the cloud's own, such as an S3-compatible one.
                    maxLength: 1024
                    nullable: true
                    pattern: ^https?://[^@?# ]+$
                    type: string
                  region:
                    description: An S3 bucket's region. If absent, the pod's `AWS_REGION`, or us-east-1.
                    maxLength: 64
                    nullable: true
                    pattern: ^[-a-zA-Z0-9]+$
                    type: string
                  secretName:
                    description: A Secret in the same namespace, with keys such as `AWS_ACCESS_KEY_ID`. If absent, the pod's cloud identity.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  url:
                    description: '`s3://BUCKET/PATH`, `gs://BUCKET/PATH` or `az://CONTAINER/PATH`. The path is taken literally, with no escapes.'
                    maxLength: 1024
                    pattern: ^(s3|gs|az)://[-._a-zA-Z0-9]+(/.*)?$
                    type: string
                required:
                - url
                type: object
            type: object
        required:
        - spec
        title: RedisBackup
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
{{- end }}
