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
  name: redisclusters.cache.larder.dev
spec:
  group: cache.larder.dev
  names:
    categories:
    - larder
    kind: RedisCluster
    plural: redisclusters
    singular: rediscluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.engine
      name: Engine
      type: string
    - jsonPath: .status.runtime.version
      name: Version
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.primary
      name: Primary
      type: string
    - jsonPath: .spec.shards
      name: Shards
      priority: 1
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
        description: A Valkey or Redis primary with its replicas, or several as shards.
        properties:
          spec:
            default: {}
            description: 'What the cache should be. Every field is optional: `spec: {}` gives three Valkey pods with automatic failover.'
            properties:
              auth:
                description: Where the application's password comes from. Authentication is always on.
                nullable: true
                properties:
                  overlapSeconds:
                    default: 600
                    description: |-
                      How long any user's old password still works after it has changed. Lowering it also cuts short an overlap that
                      has begun.
                    format: int32
                    maximum: 2592000.0
                    minimum: 0.0
                    type: integer
                  passwordSecretRef:
                    description: |-
                      A Secret in the same namespace. Its bytes are the password, a final newline too. A change restarts nothing.
                      If absent, a password is generated once.
                    nullable: true
                    properties:
                      key:
                        default: password
                        description: The key in the Secret.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                type: object
              backup:
                description: Where backups go, and when they are made. A change restarts nothing.
                nullable: true
                properties:
                  beforeDeletion:
                    default: false
                    description: Hold up the deletion of this resource until a last backup is complete.
                    type: boolean
                  keep:
                    default: 7
                    description: How many of the schedule's complete backups to keep. Older ones are removed, with their files.
                    format: int32
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  schedule:
                    description: A cron expression, in UTC, such as `0 3 * * *` or `@hourly`. If absent, backups are made only on demand.
                    maxLength: 256
                    nullable: true
                    type: string
                  store:
                    description: Where backups go. Each gets a folder under `NAMESPACE/NAME/` there.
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
                required:
                - store
                type: object
              config:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: |-
                  Settings of the engine, as strings, integers or booleans. One that the engine reads only at its start restarts
                  the pods, one at a time. The others restart nothing.
                maxProperties: 256
                type: object
              engine:
                default: valkey
                description: The server to run. It cannot be changed.
                enum:
                - valkey
                - redis
                type: string
                x-kubernetes-validations:
                - message: engine cannot be changed; create another RedisCluster
                  rule: self == oldSelf
              failover:
                description: The time limits of failover. A change restarts nothing.
                nullable: true
                properties:
                  fenceSeconds:
                    default: 2
                    description: |-
                      A primary that can reach neither its replicas nor the API server stops taking writes within this time. Its
                      successor starts after a quarter more. With shards there is no fence, and the node timeout is 2.5 times this.
                    format: int32
                    maximum: 60.0
                    minimum: 1.0
                    type: integer
                  hangSeconds:
                    default: 60
                    description: An engine that answers nothing for this long is killed and replaced. Set it above your slowest command.
                    format: int32
                    maximum: 86400.0
                    minimum: 5.0
                    type: integer
                type: object
              follow:
                description: Makes a new cluster a read-only copy of a server elsewhere. Removing it is the cut-over, which is final.
                nullable: true
                properties:
                  host:
                    description: The source's name or address. It may be a primary or one of its replicas.
                    maxLength: 253
                    pattern: ^[-._:a-zA-Z0-9]+$
                    type: string
                  passwordSecretRef:
                    description: A Secret in the same namespace, whose bytes are that user's password. If absent, none is sent.
                    nullable: true
                    properties:
                      key:
                        default: password
                        description: The key in the Secret.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  port:
                    default: 6379
                    description: Its port.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  tls:
                    description: If present, the source is dialled with TLS, and its certificate must be for `host`.
                    nullable: true
                    properties:
                      secretName:
                        description: |-
                          A Secret in the same namespace with `ca.crt` and, if the source asks for a client's certificate, `tls.crt` and
                          `tls.key`. With no `ca.crt`, the public CAs are trusted.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    type: object
                  username:
                    description: A user of the source that may run `PSYNC`, `REPLCONF`, `PING` and `INFO`. If absent, `default`.
                    maxLength: 256
                    nullable: true
                    pattern: ^[!-~]+$
                    type: string
                required:
                - host
                type: object
              image:
                description: An image to use instead of the stock one. It wins over `version`, and needs the engine's server on its PATH.
                maxLength: 1024
                nullable: true
                pattern: ^[!-~]+$
                type: string
              networkPolicy:
                description: If present, a NetworkPolicy admits only these clients.
                nullable: true
                properties:
                  clients:
                    description: Who is admitted, as in the `from` of a NetworkPolicy. If absent or empty, no client is.
                    items:
                      properties:
                        ipBlock:
                          description: Addresses outside the cluster.
                          nullable: true
                          properties:
                            cidr:
                              description: As in `192.0.2.0/24`.
                              maxLength: 43
                              pattern: ^[.:a-fA-F0-9]+/[0-9]+$
                              type: string
                            except:
                              description: Parts of it that are not admitted.
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          description: Namespaces. Without `podSelector`, all their pods.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Conditions on labels that must all hold.
                              items:
                                properties:
                                  key:
                                    description: The label's key.
                                    type: string
                                  operator:
                                    description: What must hold of it.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: For `In` and `NotIn`.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: The labels that must all be there. With none, everything matches.
                              type: object
                          type: object
                        podSelector:
                          description: Pods of this namespace or, with `namespaceSelector`, of those.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Conditions on labels that must all hold.
                              items:
                                properties:
                                  key:
                                    description: The label's key.
                                    type: string
                                  operator:
                                    description: What must hold of it.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: For `In` and `NotIn`.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: The labels that must all be there. With none, everything matches.
                              type: object
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: must have either selectors or an ipBlock
                        rule: has(self.ipBlock) != (has(self.podSelector) || has(self.namespaceSelector))
                    maxItems: 64
                    type: array
                type: object
              podTemplate:
                description: |-
                  Laid over the pods' template as `kubectl patch` would: containers, volumes and variables merge by name, and
                  `null` removes a field. The engine's container is `cache`.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              replicas:
                default: 3
                description: The number of pods, the primary included. With shards, the number in each.
                format: int32
                maximum: 32.0
                minimum: 1.0
                type: integer
              resources:
                description: |-
                  The resources of the `cache` container. `maxmemory` follows its memory limit. If absent, 512Mi of memory is
                  both requested and the limit.
                nullable: true
                properties:
                  limits:
                    additionalProperties:
                      maxLength: 32
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: 'The most that the container may use, such as `memory: 1Gi`.'
                    maxProperties: 32
                    type: object
                  requests:
                    additionalProperties:
                      maxLength: 32
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: What is set aside for the container. A resource that has only a limit requests that limit.
                    maxProperties: 32
                    type: object
                type: object
                x-kubernetes-validations:
                - fieldPath: .limits.memory
                  message: must be at least 16Mi; use a unit such as Mi, since m is a thousandth of a byte
                  rule: '!has(self.limits) || !(''memory'' in self.limits) || quantity(string(self.limits[''memory''])).compareTo(quantity(''16Mi'')) >= 0'
              restore:
                description: The data that a new cluster starts with. It is read once, and cannot be added later.
                nullable: true
                properties:
                  backupName:
                    description: A RedisBackup in the same namespace.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  store:
                    description: Any RDB file, a backup's folder, or the folder above it, which stands for the newest complete backup there.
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
                x-kubernetes-validations:
                - message: give either backupName or store
                  rule: has(self.backupName) != has(self.store)
              sentinel:
                description: If present, the pods answer Sentinel's discovery protocol, behind the Service `NAME-redis-sentinel`.
                nullable: true
                properties:
                  allowAnonymous:
                    default: false
                    description: Answer clients that give no password. Otherwise they must give that of any user. The data always needs one.
                    type: boolean
                  masterName:
                    default: mymaster
                    description: The name that clients ask for.
                    maxLength: 128
                    pattern: ^[!-~]+$
                    type: string
                type: object
              service:
                description: Settings of the Services for writes and for reads.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the Services, such as those that configure a load balancer.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Further labels for the Services.
                    type: object
                  type:
                    default: ClusterIP
                    description: How the Services are exposed.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                type: object
              shards:
                description: |-
                  Spreads the keys over so many primaries, in the engine's cluster mode. A change moves slots while the cluster
                  serves. If absent, there is one primary. It cannot be added or removed.
                format: int32
                maximum: 100.0
                minimum: 1.0
                nullable: true
                type: integer
              storage:
                description: Gives each pod a volume with an append-only file, synced each second. If absent, data is in memory only.
                nullable: true
                properties:
                  size:
                    description: The size of each volume. It can grow where the storage class allows, and cannot shrink.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                  storageClassName:
                    description: The volumes' class. If absent, the cluster's default. It cannot be changed.
                    maxLength: 253
                    nullable: true
                    type: string
                  whenDeleted:
                    default: Retain
                    description: What happens to the volumes when this resource is deleted.
                    enum:
                    - Retain
                    - Delete
                    type: string
                required:
                - size
                type: object
                x-kubernetes-validations:
                - fieldPath: .size
                  message: a volume cannot shrink; keep its size, or raise it
                  rule: quantity(string(self.size)).compareTo(quantity(string(oldSelf.size))) >= 0
                - fieldPath: .size
                  message: must be at least 1Mi; give a unit, as in 5Gi
                  rule: quantity(string(self.size)).compareTo(quantity('1Mi')) >= 0
                - fieldPath: .storageClassName
                  message: a volume cannot change its class; keep it as it was
                  rule: has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)
              tls:
                description: |-
                  If present, clients and replicas use TLS, on port 6380. A change restarts nothing. With shards, it cannot be
                  added or removed.
                nullable: true
                properties:
                  allowPlaintext:
                    default: false
                    description: Go on serving the usual port without TLS, while the clients move.
                    type: boolean
                  dnsNames:
                    description: Further host names or addresses for a certificate from Larder's CA, such as a load balancer's.
                    items:
                      maxLength: 253
                      pattern: ^(\*\.)?[-.:a-zA-Z0-9]+$
                      type: string
                    maxItems: 32
                    type: array
                  requireClientCertificate:
                    default: false
                    description: Admit only clients with a certificate from a CA in `ca.crt`.
                    type: boolean
                  secretName:
                    description: |-
                      A Secret in the same namespace with `tls.crt`, `tls.key` and `ca.crt`, as cert-manager writes it. If absent,
                      Larder keeps a CA for this cache. A new certificate restarts nothing.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .dnsNames
                  message: is only for Larder's own CA; put the names into the certificate in secretName
                  rule: '!has(self.secretName) || !has(self.dnsNames) || size(self.dnsNames) == 0'
              updatePolicy:
                default: WithNextRestart
                description: |-
                  When pods take a newer operator's agent and engine image: with the next change that restarts them anyway, or
                  at once.
                enum:
                - WithNextRestart
                - Automatic
                type: string
              users:
                description: Users beside `default`, each with its own password and rights. A change restarts nothing.
                items:
                  properties:
                    name:
                      description: The name that the user logs in with. It is not `default`, and does not start with `larder-`.
                      maxLength: 64
                      pattern: ^[a-zA-Z0-9][-._@a-zA-Z0-9]*$
                      type: string
                      x-kubernetes-validations:
                      - message: default, and names that start with larder-, are Larder's; choose another
                        rule: self != 'default' && !self.startsWith('larder-')
                    passwordSecretRef:
                      description: A Secret in the same namespace, whose bytes are the password.
                      properties:
                        key:
                          default: password
                          description: The key in the Secret.
                          maxLength: 253
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        name:
                          description: The Secret's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    rules:
                      description: |-
                        The engine's ACL rules for keys, channels and commands, as in `~reports:* +@read +@connection`. They never give
                        a command of the `@admin` category.
                      maxLength: 4096
                      minLength: 1
                      type: string
                  required:
                  - name
                  - passwordSecretRef
                  - rules
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              version:
                description: |-
                  The engine's version, which is the tag of its stock image: Valkey 9, or Redis 7 or 8. Quote it in YAML.
                  If absent, the operator chooses one, once.
                maxLength: 64
                nullable: true
                pattern: ^[0-9]+(\.[0-9]+){0,2}(-[A-Za-z0-9._-]+)?$
                type: string
            type: object
            x-kubernetes-validations:
            - fieldPath: .version
              message: 'is too old for this engine; use Valkey 9 or later, or Redis 7 or later with engine: redis'
              rule: 'has(self.image) || !has(self.version) || !self.version.matches(self.engine == ''valkey'' ? ''^0*[0-8]([.-]|$)'' : ''^0*[0-6]([.-]|$)'')'
            - fieldPath: .restore
              message: would replace this cluster's data; restore into a new RedisCluster
              rule: '!has(self.restore) || has(oldSelf.restore)'
            - fieldPath: .follow
              message: would replace this cluster's data; follow with a new RedisCluster
              rule: '!has(self.follow) || has(oldSelf.follow)'
            - fieldPath: .follow
              message: would replace what is restored; remove one of the two
              rule: '!has(self.follow) || !has(self.restore)'
            - fieldPath: .shards
              message: cannot be added or removed; restore a backup into a new RedisCluster
              rule: has(self.shards) == has(oldSelf.shards)
            - fieldPath: .shards
              message: times replicas may be 500 pods at most
              rule: '!has(self.shards) || self.shards * self.replicas <= 500'
            - fieldPath: .follow
              message: is not possible with shards; restore an RDB file of the source
              rule: '!has(self.shards) || !has(self.follow)'
            - fieldPath: .sentinel
              message: is not possible with shards; use a client that knows cluster mode
              rule: '!has(self.shards) || !has(self.sentinel)'
            - fieldPath: .tls
              message: cannot be added or removed with shards; restore a backup into a new RedisCluster
              rule: '!has(self.shards) || has(self.tls) == has(oldSelf.tls)'
          status:
            description: What the cache is now.
            nullable: true
            properties:
              appliedSpec:
                description: The last valid spec, as JSON. While the spec is invalid, the cache is kept as this one says.
                nullable: true
                type: string
              backup:
                description: Where the schedule of backups stands.
                nullable: true
                properties:
                  due:
                    description: The first time on the schedule since the newest complete backup. While it lies in the past, a backup is owed.
                    format: date-time
                    type: string
                  newest:
                    description: The schedule's newest complete RedisBackup.
                    nullable: true
                    type: string
                  next:
                    description: When the next backup starts.
                    format: date-time
                    type: string
                  schedule:
                    description: The expression that these times follow from.
                    type: string
                required:
                - due
                - next
                - schedule
                type: object
              binding:
                description: The Secret that applications connect with, as the Service Binding convention has it.
                nullable: true
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                required:
                - name
                type: object
              certificate:
                description: The certificate that the pods have been given for TLS.
                nullable: true
                properties:
                  notAfter:
                    description: When it expires.
                    format: date-time
                    type: string
                  sha256:
                    description: Its fingerprint, in hex.
                    type: string
                required:
                - notAfter
                - sha256
                type: object
              conditions:
                description: Ready, Progressing, Degraded and, for a RedisCluster, FailoverReady.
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
              engineVersion:
                description: The version of the engine on the last primary. A downgrade must be able to read its data.
                nullable: true
                type: string
              epoch:
                description: Rises with every change of primary, and with every move of slots.
                format: int64
                nullable: true
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              origin:
                description: What came of `restore` or `follow`. Absent until the data is in.
                enum:
                - Restored
                - RestoreSkipped
                - Following
                - CutOver
                - null
                nullable: true
                type: string
              outdated:
                description: True if a restart would give the pods another agent, or another build of their engine's version.
                type: boolean
              phase:
                description: |-
                  A summary of the conditions. Pending: no pod runs yet. Running: pods run, but not as the spec asks.
                  Synchronizing: a pod is loading or copying data. Failed: something needs a user's attention, and is retried.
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
              primary:
                description: The pod that takes writes. Absent while there is none, and with shards.
                nullable: true
                type: string
              readyReplicas:
                default: 0
                description: The pods that are loaded and in sync.
                format: int32
                type: integer
              replicas:
                default: 0
                description: The pods that exist.
                format: int32
                type: integer
              requests:
                description: The last one-off requests, which are made by annotation.
                properties:
                  promote:
                    description: The last request for a forced promotion.
                    nullable: true
                    properties:
                      epoch:
                        description: The epoch that it was accepted in. It is never carried out in a later one.
                        format: int64
                        type: integer
                      message:
                        description: What was done, what may have been lost, or why it was refused.
                        type: string
                      outcome:
                        description: How it ended, if it has.
                        enum:
                        - Accepted
                        - Done
                        - Refused
                        type: string
                      token:
                        description: The annotation's value.
                        type: string
                    required:
                    - epoch
                    - message
                    - outcome
                    - token
                    type: object
                  switchover:
                    description: The last request for a switchover.
                    nullable: true
                    properties:
                      epoch:
                        description: The epoch that it was accepted in. It is never carried out in a later one.
                        format: int64
                        type: integer
                      message:
                        description: What was done, what may have been lost, or why it was refused.
                        type: string
                      outcome:
                        description: How it ended, if it has.
                        enum:
                        - Accepted
                        - Done
                        - Refused
                        type: string
                      token:
                        description: The annotation's value.
                        type: string
                    required:
                    - epoch
                    - message
                    - outcome
                    - token
                    type: object
                type: object
              resharding:
                description: Present while slots have yet to move.
                nullable: true
                properties:
                  moved:
                    description: How many of them have moved.
                    format: int32
                    type: integer
                  shards:
                    description: The number of shards that it leads to.
                    format: int32
                    type: integer
                  slots:
                    description: How many slots have to move in all.
                    format: int32
                    type: integer
                required:
                - moved
                - shards
                - slots
                type: object
              runtime:
                description: What the pods run. A new operator changes none of it.
                nullable: true
                properties:
                  agentImage:
                    description: The image that the agent is copied from.
                    type: string
                  engineImage:
                    description: The image of the `cache` container.
                    type: string
                  restart:
                    description: The value of the restart annotation that was last served.
                    nullable: true
                    type: string
                  revision:
                    description: A hash of the images and of the fields whose change restarts pods. Up-to-date pods have it in an annotation.
                    type: string
                  version:
                    description: The engine's version. Absent when the spec names an image.
                    nullable: true
                    type: string
                  versionChosen:
                    description: True if the operator chose the version, because the spec has none.
                    type: boolean
                required:
                - agentImage
                - engineImage
                - revision
                type: object
              selector:
                description: The label selector of the pods, for the scale subresource.
                nullable: true
                type: string
              shards:
                description: Each shard, if there are shards.
                items:
                  properties:
                    dataLostAt:
                      description: When it was last found that no pod had the data of its slots.
                      format: date-time
                      nullable: true
                      type: string
                    index:
                      description: The shard's number, which is in the names of its pods.
                      format: int32
                      type: integer
                    primary:
                      description: The pod that takes its writes. Absent while there is none.
                      nullable: true
                      type: string
                    slots:
                      description: The hash slots that it owns or, with no primary, last owned. For example `0-99,200`.
                      type: string
                  required:
                  - index
                  - slots
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - index
                x-kubernetes-list-type: map
              users:
                description: The applications' users that have a password.
                items:
                  properties:
                    name:
                      description: The user's name.
                      type: string
                    oldPasswordUntil:
                      description: When the last of its old passwords stops working. Absent if only the current one works.
                      format: date-time
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
        title: RedisCluster
        type: object
        x-kubernetes-validations:
        - message: 'metadata.name must start with a letter, have no dot, and have at most 42 characters: Services and pods are named after it'
          rule: self.metadata.name.size() <= 42 && self.metadata.name.matches('^[a-z][a-z0-9-]*$')
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
{{- end }}
