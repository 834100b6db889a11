# Written by `cargo xtask generate`. Change the Rust source instead.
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
        description: 'A Valkey or Redis cache: one primary with replicas, or several shards in cluster mode.'
        properties:
          spec:
            default: {}
            description: 'The desired state. Every field is optional: `spec: {}` gives three Valkey pods with automatic failover.'
            properties:
              auth:
                description: The password and the rules of the `default` user, and how long old passwords keep working.
                nullable: true
                properties:
                  allowAnonymous:
                    description: If true, the `default` user needs no password, and whoever can reach the pods can use the cache.
                    nullable: true
                    type: boolean
                  overlapSeconds:
                    default: 600
                    description: |-
                      How long an old password keeps working after it is changed, for all users. Lowering it also applies to passwords
                      that have already been changed.
                    format: int32
                    maximum: 2592000.0
                    minimum: 0.0
                    type: integer
                  passwordSecretRef:
                    description: |-
                      The Secret, in the same namespace, that holds the password of the `default` user. If it ends in a newline or a
                      space, it works with and without that. Changing it restarts no pod. If absent, Larder generates a password.
                    nullable: true
                    properties:
                      key:
                        default: password
                        description: The key in the Secret that holds the password.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: The name of the Secret.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  rules:
                    description: |-
                      ACL rules that restrict the `default` user, such as `-flushall -keys`. They are applied after its usual rules, which
                      allow all keys, all channels, and all commands outside `@admin`.
                    maxLength: 4096
                    nullable: true
                    type: string
                type: object
              backup:
                description: Where backups are stored, and when they are taken. Changing it restarts no pod.
                nullable: true
                properties:
                  beforeDeletion:
                    default: false
                    description: If true, deleting the RedisCluster takes a final backup, and waits until it is complete.
                    type: boolean
                  keep:
                    default: 7
                    description: How many complete scheduled backups to keep. Older ones are deleted together with their files.
                    format: int32
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  schedule:
                    description: |-
                      When to take backups, as a cron expression, such as `0 3 * * *` or `@hourly`. If absent, backups are
                      taken only on demand.
                    maxLength: 256
                    nullable: true
                    type: string
                  store:
                    description: The bucket and path for backups. Each backup gets a folder under `NAMESPACE/NAME/` there.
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
                  timeZone:
                    description: The time zone of `schedule`, such as `Europe/Berlin`. If absent, it is UTC.
                    maxLength: 64
                    nullable: true
                    type: string
                required:
                - store
                type: object
              commonMetadata:
                description: Labels and annotations for every child, including the pods and volume claims. Changing them restarts no pod.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for every child.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels for every child.
                    type: object
                type: object
              config:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: |-
                  Engine settings, as in `valkey.conf` or `redis.conf`. Values are strings, integers or booleans, or lists
                  for settings that repeat, such as `save` and `loadmodule`. Most changes apply without a restart. A setting that the engine reads only at startup restarts the pods one at a time.
                maxProperties: 256
                type: object
              durability:
                description: |-
                  When a write is acknowledged. Replicated: once the replicas have it, so that it survives the loss of any one pod or
                  node. Async: at once, which is faster, but a failover can lose the last writes. If absent, it is Replicated.
                  Changing it restarts the pods one at a time.
                enum:
                - Replicated
                - Async
                - null
                nullable: true
                type: string
              engine:
                default: valkey
                description: The server to run. It cannot be changed later.
                enum:
                - valkey
                - redis
                type: string
                x-kubernetes-validations:
                - message: engine cannot be changed; create another RedisCluster
                  rule: self == oldSelf
              external:
                description: Makes the cache usable from outside the Kubernetes cluster. It needs `tls`. Changing it restarts no pod.
                nullable: true
                properties:
                  allowAnonymous:
                    default: false
                    description: Must be true if `auth.allowAnonymous` or `sentinel.allowAnonymous` is, since those apply to outside clients too.
                    type: boolean
                  allowPlaintext:
                    default: false
                    description: If true, outside clients need no TLS.
                    type: boolean
                  annotations:
                    additionalProperties:
                      type: string
                    description: |-
                      Annotations for the Services, such as those that configure a load balancer. In a value, `{service}` stands for
                      the Service's name.
                    type: object
                  externalTrafficPolicy:
                    description: |-
                      Local lets a NetworkPolicy see each client's own address, but a failover must then wait for the load balancer's
                      health checks. If absent, it is Cluster.
                    enum:
                    - Cluster
                    - Local
                    - null
                    nullable: true
                    type: string
                  hostname:
                    description: |-
                      The name that clients use for each Service, such as `{service}.cache.example.com`. `{service}` stands for the
                      Service's name. If absent, clients use the address of the load balancer, or that of a node.
                    maxLength: 190
                    nullable: true
                    type: string
                  loadBalancerClass:
                    description: The class of the load balancers. It cannot be changed while the type is LoadBalancer.
                    maxLength: 317
                    nullable: true
                    type: string
                  loadBalancerSourceRanges:
                    description: The CIDR ranges that may connect through the load balancers. If absent, any address may.
                    items:
                      type: string
                    maxItems: 256
                    type: array
                  type:
                    description: The type of the Services. There is one, and with shards or Sentinel discovery also one for each pod.
                    enum:
                    - NodePort
                    - LoadBalancer
                    type: string
                required:
                - type
                type: object
              failover:
                description: The timeouts that trigger a failover. Changing them restarts no pod.
                nullable: true
                properties:
                  fenceSeconds:
                    default: 2
                    description: |-
                      A primary that can reach neither its replicas nor the API server stops accepting writes within this time. A
                      replica takes over after 0.625 times this time, or 1.25 times with `durability: Async`.
                    format: int32
                    maximum: 60.0
                    minimum: 1.0
                    type: integer
                  hangSeconds:
                    default: 60
                    description: |-
                      An engine that does not answer for this long is replaced, if another pod has its data. Set it above the time of
                      your slowest command.
                    format: int32
                    maximum: 86400.0
                    minimum: 5.0
                    type: integer
                type: object
              follow:
                description: |-
                  Makes a new cache a read-only replica of an external server, the source, in order to migrate from it. Removing
                  this field makes the cache writable, and cannot be undone.
                nullable: true
                properties:
                  host:
                    description: The host name or IP address of the source. It can be a primary or a replica or, with `shards`, any node of a cluster.
                    maxLength: 253
                    pattern: ^[-._:a-zA-Z0-9]+$
                    type: string
                  passwordSecretRef:
                    description: The Secret, in the same namespace, that holds the password for the source. If absent, no password is sent.
                    nullable: true
                    properties:
                      key:
                        default: password
                        description: The key in the Secret that holds the password.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: The name of the Secret.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  port:
                    default: 6379
                    description: The port of the source.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  tls:
                    description: If set, Larder connects to the source with TLS. The source's certificate must be valid for `host`.
                    nullable: true
                    properties:
                      secretName:
                        description: |-
                          The Secret, in the same namespace, that holds the source's CA in `ca.crt`. Without `ca.crt`, the public CAs are
                          trusted. If the source requires a client certificate, add `tls.crt` and `tls.key`.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    type: object
                  username:
                    description: |-
                      The user to log in to the source as. It must be allowed to run `PSYNC`, `REPLCONF`, `PING` and `INFO`, and
                      in a cluster `CLUSTER SLOTS` and `CLUSTER NODES`. If absent, `default` is used.
                    maxLength: 256
                    nullable: true
                    pattern: ^[!-~]+$
                    type: string
                required:
                - host
                type: object
              image:
                description: |-
                  An image to run instead of the official one. It overrides `version`, and must have the engine's server on its
                  PATH.
                maxLength: 1024
                nullable: true
                pattern: ^[!-~]+$
                type: string
              networkPolicy:
                description: If set, Larder creates a NetworkPolicy that admits only these clients.
                nullable: true
                properties:
                  clients:
                    description: The clients that may connect, written like `from` in a NetworkPolicy. If absent or empty, no client may connect.
                    items:
                      properties:
                        ipBlock:
                          description: A range of IP addresses outside the Kubernetes cluster.
                          nullable: true
                          properties:
                            cidr:
                              description: The range in CIDR notation, such as `192.0.2.0/24`.
                              maxLength: 43
                              pattern: ^[.:a-fA-F0-9]+/[0-9]+$
                              type: string
                            except:
                              description: Ranges within `cidr` that may not connect.
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          description: Selects the namespaces of clients. Without `podSelector`, all pods in them may connect.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Requirements on labels that must all be met.
                              items:
                                properties:
                                  key:
                                    description: The key of the label.
                                    type: string
                                  operator:
                                    description: How the label is compared with `values`.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values to compare with. Required for `In` and `NotIn`, and not allowed otherwise.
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
                              description: Labels that must all match. An empty selector matches everything.
                              type: object
                          type: object
                        podSelector:
                          description: Selects client pods in the cache's namespace, or in the namespaces that `namespaceSelector` selects.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Requirements on labels that must all be met.
                              items:
                                properties:
                                  key:
                                    description: The key of the label.
                                    type: string
                                  operator:
                                    description: How the label is compared with `values`.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values to compare with. Required for `In` and `NotIn`, and not allowed otherwise.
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
                              description: Labels that must all match. An empty selector matches everything.
                              type: object
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: must have either selectors or an ipBlock; set exactly one of the two
                        rule: has(self.ipBlock) != (has(self.podSelector) || has(self.namespaceSelector))
                    maxItems: 64
                    type: array
                type: object
              podTemplate:
                description: |-
                  A patch for the pod template, merged as `kubectl patch` would: containers, volumes and environment variables
                  merge by name, and `null` removes a field. The engine's container is named `cache`.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              replicas:
                default: 3
                description: The number of pods, including the primary. With shards, the number of pods in each shard.
                format: int32
                maximum: 32.0
                minimum: 1.0
                type: integer
              resources:
                description: |-
                  The resources of the `cache` container. Larder derives `maxmemory` from the memory limit. If absent, the memory
                  request and limit are both 512Mi. With neither a CPU request nor a CPU limit, the pod requests 100m.
                nullable: true
                properties:
                  limits:
                    additionalProperties:
                      maxLength: 32
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: 'The container''s resource limits, such as `memory: 1Gi`.'
                    maxProperties: 32
                    type: object
                  requests:
                    additionalProperties:
                      maxLength: 32
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: The container's resource requests. If a resource has only a limit, its request equals that limit.
                    maxProperties: 32
                    type: object
                type: object
                x-kubernetes-validations:
                - fieldPath: .limits.memory
                  message: must be at least 16Mi; use a unit such as Mi, because m means a thousandth of a byte
                  rule: '!has(self.limits) || !(''memory'' in self.limits) || quantity(string(self.limits[''memory''])).compareTo(quantity(''16Mi'')) >= 0'
              restore:
                description: |-
                  A backup or RDB file that a new cache starts from. It is loaded once. To restore into an existing cache, run
                  `kubectl larder restore`.
                nullable: true
                properties:
                  backupName:
                    description: The name of the RedisBackup to restore, in the same namespace.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  store:
                    description: |-
                      Where to restore from, instead of `backupName`. The URL can name an RDB file, the folder of one backup, or the
                      parent folder of several. In the last case, the newest complete backup is restored.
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
                x-kubernetes-validations:
                - message: must have either backupName or store; set exactly one of the two
                  rule: has(self.backupName) != has(self.store)
              sentinel:
                description: If set, clients can find the primary with the Sentinel protocol, through the Service `NAME-redis-sentinel`.
                nullable: true
                properties:
                  allowAnonymous:
                    default: false
                    description: |-
                      If true, Sentinel queries need no password. Otherwise they need the password of any user. Access to the data
                      always needs a password.
                    type: boolean
                  masterName:
                    default: mymaster
                    description: The master name that clients ask Sentinel for.
                    maxLength: 128
                    pattern: ^[!-~]+$
                    type: string
                type: object
              service:
                description: Settings of the write Service `NAME-redis` and the read Service `NAME-redis-ro`.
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
                    description: Additional labels for the Services.
                    type: object
                  loadBalancerClass:
                    description: The class of the load balancers. It cannot be changed while the type is LoadBalancer.
                    maxLength: 317
                    nullable: true
                    type: string
                  loadBalancerSourceRanges:
                    description: The CIDR ranges that may connect through the load balancers. If absent, any address may.
                    items:
                      type: string
                    maxItems: 256
                    type: array
                  nodePort:
                    description: The node port for port 6379 of the write Service, or for the port of a standby's link. If absent, Kubernetes picks one, as it does for all other ports.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  type:
                    default: ClusterIP
                    description: The type of the Services.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                type: object
              shards:
                description: |-
                  The number of shards. Setting it turns on cluster mode, which clients must support. Changing it moves slots
                  while the cache keeps serving. You can add it to an existing cache, but you cannot remove it later. If absent, there is one primary.
                format: int32
                maximum: 100.0
                minimum: 1.0
                nullable: true
                type: integer
              standby:
                description: |-
                  Pairs the cache with one in another Kubernetes cluster, so that one of the two is a read-only copy of the other.
                  Changing it restarts no pod.
                nullable: true
                properties:
                  peer:
                    description: |-
                      Where this cache's pods reach the peer's Service `NAME-redis-standby`. A source needs it too: without it, it cannot
                      switch, and does not learn that it has been replaced.
                    nullable: true
                    properties:
                      host:
                        description: A host name or an IP address.
                        maxLength: 253
                        pattern: ^[-._:a-zA-Z0-9]+$
                        type: string
                      port:
                        default: 6383
                        description: The Service's port or node port.
                        format: int32
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                    required:
                    - host
                    type: object
                  role:
                    description: |-
                      Source takes writes, and Standby keeps a read-only copy. To switch, change it on both sides, in either order. The
                      source goes on taking writes until both have changed.
                    enum:
                    - Source
                    - Standby
                    type: string
                  secretName:
                    description: |-
                      The Secret with the link's certificate in `tls.crt` and `tls.key`, and both sides' CAs in `ca.crt`. The peer's
                      certificate must be valid for the first DNS name in this one.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  service:
                    description: Settings of this cache's Service `NAME-redis-standby`.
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
                        description: Additional labels for the Services.
                        type: object
                      loadBalancerClass:
                        description: The class of the load balancers. It cannot be changed while the type is LoadBalancer.
                        maxLength: 317
                        nullable: true
                        type: string
                      loadBalancerSourceRanges:
                        description: The CIDR ranges that may connect through the load balancers. If absent, any address may.
                        items:
                          type: string
                        maxItems: 256
                        type: array
                      nodePort:
                        description: The node port for port 6379 of the write Service, or for the port of a standby's link. If absent, Kubernetes picks one, as it does for all other ports.
                        format: int32
                        maximum: 65535.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      type:
                        default: ClusterIP
                        description: The type of the Services.
                        enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                        type: string
                    type: object
                required:
                - role
                - secretName
                type: object
              storage:
                description: |-
                  Gives each pod a volume with an append-only file, which is synced once a second. If absent, the data lasts
                  only as long as one of the pods does.
                nullable: true
                properties:
                  size:
                    description: The size of each volume. You can raise it if the storage class allows expansion, but you cannot lower it.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                  storageClassName:
                    description: The storage class of the volumes. If absent, the default class is used. It cannot be changed later.
                    maxLength: 253
                    nullable: true
                    type: string
                  whenDeleted:
                    default: Retain
                    description: Whether the volumes are kept or deleted when this resource is deleted.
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
                  message: a volume cannot change its class; restore the previous value
                  rule: has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)
              tls:
                description: If set, clients and replicas use TLS on port 6380. Changing it restarts no pod.
                nullable: true
                properties:
                  allowPlaintext:
                    default: false
                    description: If true, the usual port stays open without TLS. Use it while you move clients to the TLS port.
                    type: boolean
                  dnsNames:
                    description: Additional host names or IP addresses for the certificate that Larder issues, such as those of a load balancer.
                    items:
                      maxLength: 253
                      pattern: ^(\*\.)?[-.:a-zA-Z0-9]+$
                      type: string
                    maxItems: 32
                    type: array
                  requireClientCertificate:
                    default: false
                    description: If true, clients must present a certificate from a CA in `ca.crt`.
                    type: boolean
                  secretName:
                    description: |-
                      The Secret, in the same namespace, that holds your certificate in `tls.crt`, `tls.key` and `ca.crt`, as
                      cert-manager writes it. Renewing the certificate restarts no pod. If absent, Larder creates a CA for this cache.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .dnsNames
                  message: cannot be combined with secretName; add the names to your own certificate instead
                  rule: '!has(self.secretName) || !has(self.dnsNames) || size(self.dnsNames) == 0'
              updatePolicy:
                default: WithNextRestart
                description: |-
                  When the pods get new agent and engine images after an operator upgrade. WithNextRestart waits for the next
                  rollout. Automatic starts a rollout at once.
                enum:
                - WithNextRestart
                - Automatic
                type: string
              users:
                description: ACL users in addition to `default`, each with its own password and rules. Changing them restarts no pod.
                items:
                  properties:
                    name:
                      description: The name that the user logs in with. It must not be `default` or start with `larder-`.
                      maxLength: 64
                      pattern: ^[a-zA-Z0-9][-._@a-zA-Z0-9]*$
                      type: string
                      x-kubernetes-validations:
                      - message: the name default and names that start with larder- are reserved; choose another name
                        rule: self != 'default' && !self.startsWith('larder-')
                    passwordSecretRef:
                      description: The Secret, in the same namespace, that holds this user's password.
                      properties:
                        key:
                          default: password
                          description: The key in the Secret that holds the password.
                          maxLength: 253
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        name:
                          description: The name of the Secret.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    rules:
                      description: |-
                        ACL rules for keys, channels and commands, such as `~reports:* +@read +@connection`. Commands in the `@admin`
                        category are denied, except that `CONFIG GET` can be allowed.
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
                  The engine's version, which is the tag of its official image. Valkey 9, Redis 7 and Redis 8 are supported. Put
                  it in quotes in YAML. If absent, the cache gets the operator's default version when it is created, and keeps it.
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
              message: cannot be added, because it would replace the data; run kubectl larder restore, or create a new RedisCluster
              rule: '!has(self.restore) || has(oldSelf.restore)'
            - fieldPath: .follow
              message: cannot be added, because it would replace the data; follow with a new RedisCluster
              rule: '!has(self.follow) || has(oldSelf.follow)'
            - fieldPath: .follow
              message: cannot be combined with restore; remove one of the two
              rule: '!has(self.follow) || !has(self.restore)'
            - fieldPath: .shards
              message: shards times replicas must be at most 500 pods; lower one of them
              rule: '!has(self.shards) || self.shards * self.replicas <= 500'
            - fieldPath: .sentinel
              message: is not possible with shards; use a client that supports cluster mode
              rule: '!has(self.shards) || !has(self.sentinel)'
          status:
            description: The observed state.
            nullable: true
            properties:
              appliedSpec:
                description: The last valid spec, as JSON. While the current spec is invalid, Larder manages the cache according to this one.
                nullable: true
                type: string
              backup:
                description: The state of the backup schedule.
                nullable: true
                properties:
                  due:
                    description: The first scheduled time after the newest complete backup. If it is in the past, a backup is overdue.
                    format: date-time
                    type: string
                  newest:
                    description: The name of the newest complete scheduled RedisBackup.
                    nullable: true
                    type: string
                  next:
                    description: The next time on the schedule.
                    format: date-time
                    type: string
                  schedule:
                    description: The cron expression that `next` and `due` were computed from.
                    type: string
                  timeZone:
                    description: The time zone of that expression.
                    nullable: true
                    type: string
                required:
                - due
                - next
                - schedule
                type: object
              binding:
                description: The Secret that tells applications how to connect, following the Service Binding convention.
                nullable: true
                properties:
                  name:
                    description: The name of the Secret.
                    type: string
                required:
                - name
                type: object
              certificate:
                description: The TLS certificate that the pods serve.
                nullable: true
                properties:
                  notAfter:
                    description: When the certificate expires.
                    format: date-time
                    type: string
                  sha256:
                    description: The SHA-256 fingerprint of the certificate, in hex.
                    type: string
                required:
                - notAfter
                - sha256
                type: object
              conditions:
                description: |-
                  The conditions Ready, Progressing and Degraded. A RedisCluster also has FailoverReady, Redundant, DataLost and
                  AgentsCurrent, and with `spec.external` ExternalAccess.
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
              dataLoss:
                description: The last time that the cache went on without its data, or with old data. Absent if it never has.
                nullable: true
                properties:
                  acknowledged:
                    description: True once a user has acknowledged this loss.
                    type: boolean
                  epoch:
                    description: The epoch in which that happened.
                    format: int64
                    type: integer
                  message:
                    description: What happened, in words.
                    type: string
                  reason:
                    description: The kind of loss.
                    enum:
                    - AllCopiesLost
                    - StaleCopyPromoted
                    - ForcedPromotion
                    - ShardLost
                    - StandbyPromoted
                    type: string
                  time:
                    description: |-
                      When the cache went on without the data. To acknowledge the loss, set the annotation
                      `cache.larder.dev/acknowledge-loss` to this value.
                    format: date-time
                    type: string
                required:
                - epoch
                - message
                - reason
                - time
                type: object
              engineVersion:
                description: The engine version of the current or most recent primary. Larder rejects a downgrade that cannot read its data.
                nullable: true
                type: string
              epoch:
                description: A counter that rises with each change of primary and each move of slots.
                format: int64
                nullable: true
                type: integer
              externalAddress:
                description: Where outside clients connect, as HOST:PORT. Absent without `spec.external`, and until the Service has an address.
                nullable: true
                type: string
              failovers:
                description: The last few changes of primary, newest first.
                items:
                  properties:
                    cause:
                      description: Why the primary changed, in words.
                      type: string
                    epoch:
                      description: The epoch that it began.
                      format: int64
                      type: integer
                    from:
                      description: The pod that was the primary before.
                      nullable: true
                      type: string
                    possibleLoss:
                      description: Which acknowledged writes may be missing since.
                      type: string
                    reason:
                      description: The reason of the Event that announced the change, such as FailedOver or HandedOver.
                      type: string
                    shard:
                      description: The number of its shard, if the cache has shards.
                      format: int32
                      nullable: true
                      type: integer
                    time:
                      description: When the new primary took over.
                      format: date-time
                      type: string
                    to:
                      description: The new primary.
                      type: string
                  required:
                  - cause
                  - epoch
                  - possibleLoss
                  - reason
                  - time
                  - to
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              origin:
                description: The result of `restore` or `follow`. Absent until the data has been loaded.
                enum:
                - Restored
                - RestoreSkipped
                - Following
                - CutOver
                - null
                nullable: true
                type: string
              outdated:
                description: True if a restart would give the pods a different agent image, or a different image of the same engine version.
                type: boolean
              phase:
                description: |-
                  A summary of the conditions. Pending: no pod is running yet. Running: pods are running, but do not match the
                  spec yet. Synchronizing: a pod is loading or copying data. Ready: the cache matches the spec. Failed: something
                  needs your attention, and the operator keeps retrying. Terminating: the resource is being deleted.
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
                description: The pod that accepts writes. Absent if there is no primary, or if the cache has shards.
                nullable: true
                type: string
              readyReplicas:
                default: 0
                description: The number of pods that are ready and in sync. With shards, the lowest number in any shard that has slots.
                format: int32
                type: integer
              replicas:
                default: 0
                description: The number of pods that exist. With shards, the highest number in any shard.
                format: int32
                type: integer
              requests:
                description: The results of the most recent requests, which you make with annotations.
                properties:
                  promote:
                    description: The last request for a forced promotion.
                    nullable: true
                    properties:
                      epoch:
                        description: The epoch in which the request was accepted. If the primary changes first, the request is not carried out.
                        format: int64
                        type: integer
                      message:
                        description: What was done and what may have been lost, or why the request was refused.
                        type: string
                      outcome:
                        description: Accepted while the request is in progress, and then Done or Refused.
                        enum:
                        - Accepted
                        - Done
                        - Refused
                        type: string
                      token:
                        description: The value of the annotation that made the request.
                        type: string
                    required:
                    - epoch
                    - message
                    - outcome
                    - token
                    type: object
                  restore:
                    description: The last request for a restore into this cache.
                    nullable: true
                    properties:
                      message:
                        description: What is being done, or why the request was refused.
                        type: string
                      safetyBackup:
                        description: The RedisBackup that has the data from before the restore.
                        nullable: true
                        type: string
                      stage:
                        description: BackingUp, Clearing, Loading and then Done. Refused means that nothing was changed.
                        enum:
                        - BackingUp
                        - Clearing
                        - Loading
                        - Done
                        - Refused
                        type: string
                      store:
                        description: The folder that is restored. It is set when the old data begins to be deleted.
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
                      token:
                        description: The value of the annotation that made the request.
                        type: string
                    required:
                    - message
                    - stage
                    - token
                    type: object
                  switchover:
                    description: The last request for a switchover.
                    nullable: true
                    properties:
                      epoch:
                        description: The epoch in which the request was accepted. If the primary changes first, the request is not carried out.
                        format: int64
                        type: integer
                      message:
                        description: What was done and what may have been lost, or why the request was refused.
                        type: string
                      outcome:
                        description: Accepted while the request is in progress, and then Done or Refused.
                        enum:
                        - Accepted
                        - Done
                        - Refused
                        type: string
                      token:
                        description: The value of the annotation that made the request.
                        type: string
                    required:
                    - epoch
                    - message
                    - outcome
                    - token
                    type: object
                type: object
              resharding:
                description: The progress of resharding. Absent if no slots need to move.
                nullable: true
                properties:
                  moved:
                    description: The number of slots that have moved so far.
                    format: int32
                    type: integer
                  shards:
                    description: The target number of shards.
                    format: int32
                    type: integer
                  slots:
                    description: The total number of slots to move.
                    format: int32
                    type: integer
                required:
                - moved
                - shards
                - slots
                type: object
              runtime:
                description: |-
                  The version and images that the pods run. An operator upgrade does not change them, unless `updatePolicy` is
                  Automatic.
                nullable: true
                properties:
                  agentImage:
                    description: The image that the pods copy Larder's agent from.
                    type: string
                  engineImage:
                    description: The image of the `cache` container.
                    type: string
                  restart:
                    description: The value of the restart annotation that most recently started a rollout.
                    nullable: true
                    type: string
                  revision:
                    description: |-
                      A hash of the images and of all fields that restart the pods when they change. A pod is up to date if its
                      annotation `cache.larder.dev/revision` has this value.
                    type: string
                  version:
                    description: The engine's version. Absent if the spec sets `image`.
                    nullable: true
                    type: string
                  versionChosen:
                    description: True if the operator chose the version, because the spec sets none.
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
                description: The primary and slots of each shard.
                items:
                  properties:
                    dataLostAt:
                      description: When this shard last lost all its data, because no pod had a copy.
                      format: date-time
                      nullable: true
                      type: string
                    epoch:
                      description: The epoch of the shard's Lease, which rises with each change of its primary.
                      format: int64
                      nullable: true
                      type: integer
                    index:
                      description: The number of the shard, which also appears in the names of its pods.
                      format: int32
                      type: integer
                    primary:
                      description: The pod that accepts this shard's writes. Absent if there is no primary.
                      nullable: true
                      type: string
                    primarySince:
                      description: When that epoch began.
                      format: date-time
                      nullable: true
                      type: string
                    slots:
                      description: The hash slots that the shard owns, such as `0-99,200`. If it has no primary, the slots that it last owned.
                      type: string
                  required:
                  - index
                  - slots
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - index
                x-kubernetes-list-type: map
              standby:
                description: The role of this cache in `spec.standby`, and how far the standby is behind.
                nullable: true
                properties:
                  acceptanceToken:
                    description: The value of the annotation `accept-source` that replaces this cache's data with the peer's. Absent unless the two differ.
                    nullable: true
                    type: string
                  address:
                    description: This cache's address, for the peer's `spec.standby.peer`. Absent until the Service has one.
                    nullable: true
                    properties:
                      host:
                        description: A host name or an IP address.
                        maxLength: 253
                        pattern: ^[-._:a-zA-Z0-9]+$
                        type: string
                      port:
                        default: 6383
                        description: The Service's port or node port.
                        format: int32
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                    required:
                    - host
                    type: object
                  lagBytes:
                    description: The same in bytes, as of the last contact between the two.
                    format: int64
                    nullable: true
                    type: integer
                  lagSeconds:
                    description: How far the standby is behind the source. Below 2 s it is given as 0. Absent until the first copy is complete.
                    format: int64
                    nullable: true
                    type: integer
                  lastSyncTime:
                    description: 'Set while the standby does not replicate: it has every write from before this time.'
                    nullable: true
                    type: string
                  promotionToken:
                    description: The value of the annotation `force-promotion` that makes this cache the source, whatever it lacks.
                    nullable: true
                    type: string
                  role:
                    description: Source, Standby, Switching, or Diverged if this cache has data that the source lacks, and so refuses writes.
                    enum:
                    - Source
                    - Standby
                    - Switching
                    - Diverged
                    type: string
                  term:
                    description: A counter that rises with each change of source.
                    format: int64
                    type: integer
                required:
                - role
                - term
                type: object
              users:
                description: The application users that have a password.
                items:
                  properties:
                    name:
                      description: The name of the user.
                      type: string
                    oldPasswordUntil:
                      description: When the user's last old password expires. Absent if only the current password works.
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
        - fieldPath: .spec.shards
          message: cannot be removed; set it to 1 instead
          rule: '!(has(oldSelf.spec) && has(oldSelf.spec.shards) && has(oldSelf.status) && has(oldSelf.status.shards)) || (has(self.spec) && has(self.spec.shards))'
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
