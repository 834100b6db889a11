# Written by `cargo xtask generate`. Change the Rust source instead.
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
        description: One backup of a RedisCluster, written to the store in that RedisCluster's `spec.backup`.
        properties:
          spec:
            description: The RedisCluster to back up.
            properties:
              clusterName:
                description: The name of a RedisCluster in the same namespace. It must have `spec.backup`. This field cannot be changed.
                maxLength: 42
                pattern: ^[a-z][a-z0-9-]*$
                type: string
                x-kubernetes-validations:
                - message: cannot be changed; create another RedisBackup
                  rule: self == oldSelf
              whenDeleted:
                default: Retain
                description: Whether the backup's files are kept or deleted when this resource is deleted.
                enum:
                - Retain
                - Delete
                type: string
            required:
            - clusterName
            type: object
          status:
            description: The progress and location of the backup.
            nullable: true
            properties:
              bytes:
                description: The total size of the RDB files. It is set when the backup is complete.
                format: int64
                nullable: true
                type: integer
              conditions:
                description: The conditions Ready and Degraded.
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why the condition has this status, in words.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: Why the condition has this status, as one word for programs to match.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: The name of the condition.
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
                description: |-
                  Pending, then Running, and finally Ready or Failed. A failed backup stays failed. The phase is Terminating
                  while the files are being deleted.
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
                description: The pod that the backup is taken from.
                nullable: true
                type: string
              podUid:
                description: The UID of that pod.
                nullable: true
                type: string
              sha256:
                description: The SHA-256 of the RDB file, in hex. With shards, the checksums are in the backup's manifest instead.
                nullable: true
                type: string
              shards:
                description: With shards, the pod that each shard's file is taken from. It replaces `pod`.
                items:
                  properties:
                    index:
                      description: The number of the shard.
                      format: int32
                      type: integer
                    pod:
                      description: The pod that this shard's file is taken from.
                      type: string
                    podUid:
                      description: The UID of that pod.
                      type: string
                    slots:
                      description: The hash slots in this shard's file.
                      type: string
                  required:
                  - index
                  - pod
                  - podUid
                  - slots
                  type: object
                type: array
              spreadSeconds:
                description: |-
                  With shards, the files were taken less than this many seconds apart, by the clocks of their nodes. Absent if a pod's
                  agent is too old to tell.
                format: int64
                nullable: true
                type: integer
              store:
                description: The folder that holds this backup. To restore it, you can copy this into `restore.store` of a new RedisCluster.
                nullable: true
                properties:
                  endpoint:
                    description: The URL of a compatible server, such as your own S3 server. If absent, the cloud provider's endpoint is used.
                    maxLength: 1024
                    nullable: true
                    pattern: ^https?://[^@?# ]+$
                    type: string
                  region:
                    description: The region of an S3 bucket. If absent, the pod's `AWS_REGION` is used, or else us-east-1.
                    maxLength: 64
                    nullable: true
                    pattern: ^[-a-zA-Z0-9]+$
                    type: string
                  secretName:
                    description: |-
                      The Secret, in the same namespace, that holds the credentials under keys such as `AWS_ACCESS_KEY_ID`. If absent,
                      the pod's cloud identity is used.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  url:
                    description: |-
                      `s3://BUCKET/PATH`, `gs://BUCKET/PATH` or `az://CONTAINER/PATH`. The path is used as written, without
                      percent-decoding.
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
        - message: metadata.name must have at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
