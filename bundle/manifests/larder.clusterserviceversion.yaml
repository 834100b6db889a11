# Written by `cargo xtask generate`. Change the Rust source instead.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  annotations:
    alm-examples: |-
      [
        {
          "apiVersion": "cache.larder.dev/v1",
          "kind": "RedisCluster",
          "metadata": {
            "name": "shop"
          },
          "spec": {
            "replicas": 3
          }
        },
        {
          "apiVersion": "cache.larder.dev/v1",
          "kind": "RedisBackup",
          "metadata": {
            "name": "shop-before-upgrade"
          },
          "spec": {
            "clusterName": "shop"
          }
        },
        {
          "apiVersion": "cache.larder.dev/v1",
          "kind": "Memcached",
          "metadata": {
            "name": "pages"
          },
          "spec": {
            "config": {
              "maxItemSize": "2Mi"
            },
            "replicas": 3,
            "resources": {
              "limits": {
                "memory": "256Mi"
              }
            }
          }
        },
        {
          "apiVersion": "cache.larder.dev/v1alpha1",
          "kind": "Memcached",
          "metadata": {
            "name": "memcached-sample"
          },
          "spec": {
            "size": 3
          }
        }
      ]
    capabilities: Full Lifecycle
    categories: Database
    containerImage: larder:0.1.0
    description: Runs Valkey, Redis and Memcached, and keeps their data through failovers and upgrades
    features.operators.openshift.io/disconnected: 'true'
    operatorframework.io/suggested-namespace: larder-system
  labels:
    operatorframework.io/arch.amd64: supported
    operatorframework.io/arch.arm64: supported
    operatorframework.io/os.linux: supported
  name: larder.v0.1.0
spec:
  customresourcedefinitions:
    owned:
    - description: Memcached servers with stable addresses, for clients to hash their keys over.
      displayName: Memcached
      kind: Memcached
      name: memcacheds.cache.larder.dev
      resources:
      - kind: StatefulSet
        name: ''
        version: v1
      - kind: Pod
        name: ''
        version: v1
      - kind: Service
        name: ''
        version: v1
      - kind: Secret
        name: ''
        version: v1
      specDescriptors:
      - description: Settings of the server. A change restarts the pods, one at a time.
        displayName: Config
        path: config
      - description: An image to use instead of the stock one. It wins over `version`, and needs `memcached` on its PATH.
        displayName: Image
        path: image
      - description: If present, a NetworkPolicy admits only these clients.
        displayName: Network policy
        path: networkPolicy
      - description: 'Laid over the pods'' template as `kubectl patch` would: containers, volumes and variables merge by name, and `null` removes a field. The server''s container is `cache`.'
        displayName: Pod template
        path: podTemplate
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: The number of pods.
        displayName: Replicas
        path: replicas
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:podCount
      - description: The resources of the `cache` container. The memory for items follows its memory limit or, without one, its request. If absent, 512Mi of memory is both requested and the limit.
        displayName: Resources
        path: resources
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:resourceRequirements
      - description: If present, clients use TLS, on port 11212. Adding it, or changing one of its switches, restarts the pods.
        displayName: Tls
        path: tls
      - description: 'When pods take a newer operator''s agent and engine image: with the next change that restarts them anyway, or at once.'
        displayName: Update policy
        path: updatePolicy
      - description: Memcached's version, which is the tag of its stock image. Quote it in YAML. If absent, the operator chooses one, once.
        displayName: Version
        path: version
      statusDescriptors:
      - description: The last valid spec, as JSON. While the spec is invalid, the cache is kept as this one says.
        displayName: Applied spec
        path: appliedSpec
      - description: The Secret that applications connect with, as the Service Binding convention has it.
        displayName: Binding
        path: binding
      - description: The certificate that the pods have been given for TLS.
        displayName: Certificate
        path: certificate
      - description: Ready, Progressing, Degraded and, for a RedisCluster, FailoverReady.
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: The generation of the spec that this status describes.
        displayName: Observed generation
        path: observedGeneration
      - description: True if a restart would give the pods another agent, or another build of their engine's version.
        displayName: Outdated
        path: outdated
      - description: 'A summary of the conditions. Pending: no pod runs yet. Running: pods run, but not as the spec asks. Synchronizing: a pod is loading or copying data. Failed: something needs a user''s attention, and is retried.'
        displayName: Phase
        path: phase
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.phase
      - description: The names of the pods.
        displayName: Pods
        path: pods
      - description: The pods that are loaded and in sync.
        displayName: Ready replicas
        path: readyReplicas
      - description: The pods that exist.
        displayName: Replicas
        path: replicas
      - description: What the pods run. A new operator changes none of it.
        displayName: Runtime
        path: runtime
      - description: The label selector of the pods, for the scale subresource.
        displayName: Selector
        path: selector
      version: v1
    - description: Memcached servers, in the shape of the Operator SDK's sample. `v1` has more fields.
      displayName: Memcached
      kind: Memcached
      name: memcacheds.cache.larder.dev
      resources:
      - kind: StatefulSet
        name: ''
        version: v1
      - kind: Pod
        name: ''
        version: v1
      - kind: Service
        name: ''
        version: v1
      - kind: Secret
        name: ''
        version: v1
      specDescriptors:
      - description: Memcached's port, which some editions of the sample name. It can only be 11211.
        displayName: Container port
        path: containerPort
      - description: 'The number of pods: `replicas` in `v1`.'
        displayName: Size
        path: size
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:podCount
      - description: Set by Larder in place of the annotation, when that would not fit beside the others.
        displayName: V1 fields
        path: v1Fields
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:hidden
      statusDescriptors:
      - description: The last valid spec, as JSON. While the spec is invalid, the cache is kept as this one says.
        displayName: Applied spec
        path: appliedSpec
      - description: The Secret that applications connect with, as the Service Binding convention has it.
        displayName: Binding
        path: binding
      - description: The certificate that the pods have been given for TLS.
        displayName: Certificate
        path: certificate
      - description: Ready, Progressing, Degraded and, for a RedisCluster, FailoverReady.
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: 'The names of the pods: `pods` in `v1`.'
        displayName: Nodes
        path: nodes
      - description: The generation of the spec that this status describes.
        displayName: Observed generation
        path: observedGeneration
      - description: True if a restart would give the pods another agent, or another build of their engine's version.
        displayName: Outdated
        path: outdated
      - description: 'A summary of the conditions. Pending: no pod runs yet. Running: pods run, but not as the spec asks. Synchronizing: a pod is loading or copying data. Failed: something needs a user''s attention, and is retried.'
        displayName: Phase
        path: phase
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.phase
      - description: The pods that are loaded and in sync.
        displayName: Ready replicas
        path: readyReplicas
      - description: The pods that exist.
        displayName: Replicas
        path: replicas
      - description: What the pods run. A new operator changes none of it.
        displayName: Runtime
        path: runtime
      - description: The label selector of the pods, for the scale subresource.
        displayName: Selector
        path: selector
      version: v1alpha1
    - description: One backup of a RedisCluster, in the store that the cluster names.
      displayName: RedisBackup
      kind: RedisBackup
      name: redisbackups.cache.larder.dev
      resources:
      - kind: Pod
        name: ''
        version: v1
      specDescriptors:
      - description: A RedisCluster in the same namespace, which has `spec.backup`. It cannot be changed.
        displayName: Cluster name
        path: clusterName
      - description: What happens to the files in the bucket when this resource is deleted.
        displayName: When deleted
        path: whenDeleted
      statusDescriptors:
      - description: The size of the RDB file or files, once the backup is complete.
        displayName: Bytes
        path: bytes
      - description: Ready and Degraded.
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: The generation of the spec that this status describes.
        displayName: Observed generation
        path: observedGeneration
      - description: Pending, Running, and then Ready or Failed for good. Terminating while its files are removed.
        displayName: Phase
        path: phase
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.phase
      - description: The pod that it is taken from.
        displayName: Pod
        path: pod
      - description: That pod's UID.
        displayName: Pod uid
        path: podUid
      - description: The file's checksum, in hex. With shards, the manifest has one for each.
        displayName: Sha256
        path: sha256
      - description: 'With shards: where each one is taken from, in place of `pod`.'
        displayName: Shards
        path: shards
      - description: The backup's own folder. A RedisCluster's `restore.store` takes it as it is.
        displayName: Store
        path: store
      version: v1
    - description: A Valkey or Redis primary with its replicas, or several as shards.
      displayName: RedisCluster
      kind: RedisCluster
      name: redisclusters.cache.larder.dev
      resources:
      - kind: StatefulSet
        name: ''
        version: v1
      - kind: Pod
        name: ''
        version: v1
      - kind: Service
        name: ''
        version: v1
      - kind: Secret
        name: ''
        version: v1
      specDescriptors:
      - description: Where the application's password comes from. Authentication is always on.
        displayName: Auth
        path: auth
      - description: Where backups go, and when they are made. A change restarts nothing.
        displayName: Backup
        path: backup
      - description: Settings of the engine, as strings, integers or booleans. One that the engine reads only at its start restarts the pods, one at a time. The others restart nothing.
        displayName: Config
        path: config
      - description: The server to run. It cannot be changed.
        displayName: Engine
        path: engine
      - description: The time limits of failover. A change restarts nothing.
        displayName: Failover
        path: failover
      - description: Makes a new cluster a read-only copy of a server elsewhere. Removing it is the cut-over, which is final.
        displayName: Follow
        path: follow
      - description: An image to use instead of the stock one. It wins over `version`, and needs the engine's server on its PATH.
        displayName: Image
        path: image
      - description: If present, a NetworkPolicy admits only these clients.
        displayName: Network policy
        path: networkPolicy
      - description: 'Laid over the pods'' template as `kubectl patch` would: containers, volumes and variables merge by name, and `null` removes a field. The engine''s container is `cache`.'
        displayName: Pod template
        path: podTemplate
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: The number of pods, the primary included. With shards, the number in each.
        displayName: Replicas
        path: replicas
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:podCount
      - description: The resources of the `cache` container. `maxmemory` follows its memory limit. If absent, 512Mi of memory is both requested and the limit.
        displayName: Resources
        path: resources
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:resourceRequirements
      - description: The data that a new cluster starts with. It is read once, and cannot be added later.
        displayName: Restore
        path: restore
      - description: If present, the pods answer Sentinel's discovery protocol, behind the Service `NAME-redis-sentinel`.
        displayName: Sentinel
        path: sentinel
      - description: Settings of the Services for writes and for reads.
        displayName: Service
        path: service
      - description: Spreads the keys over so many primaries, in the engine's cluster mode. A change moves slots while the cluster serves. If absent, there is one primary. It cannot be added or removed.
        displayName: Shards
        path: shards
      - description: Gives each pod a volume with an append-only file, synced each second. If absent, data is in memory only.
        displayName: Storage
        path: storage
      - description: If present, clients and replicas use TLS, on port 6380. A change restarts nothing. With shards, it cannot be added or removed.
        displayName: Tls
        path: tls
      - description: 'When pods take a newer operator''s agent and engine image: with the next change that restarts them anyway, or at once.'
        displayName: Update policy
        path: updatePolicy
      - description: Users beside `default`, each with its own password and rights. A change restarts nothing.
        displayName: Users
        path: users
      - description: 'The engine''s version, which is the tag of its stock image: Valkey 9, or Redis 7 or 8. Quote it in YAML. If absent, the operator chooses one, once.'
        displayName: Version
        path: version
      statusDescriptors:
      - description: The last valid spec, as JSON. While the spec is invalid, the cache is kept as this one says.
        displayName: Applied spec
        path: appliedSpec
      - description: Where the schedule of backups stands.
        displayName: Backup
        path: backup
      - description: The Secret that applications connect with, as the Service Binding convention has it.
        displayName: Binding
        path: binding
      - description: The certificate that the pods have been given for TLS.
        displayName: Certificate
        path: certificate
      - description: Ready, Progressing, Degraded and, for a RedisCluster, FailoverReady.
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: The version of the engine on the last primary. A downgrade must be able to read its data.
        displayName: Engine version
        path: engineVersion
      - description: Rises with every change of primary, and with every move of slots.
        displayName: Epoch
        path: epoch
      - description: The generation of the spec that this status describes.
        displayName: Observed generation
        path: observedGeneration
      - description: What came of `restore` or `follow`. Absent until the data is in.
        displayName: Origin
        path: origin
      - description: True if a restart would give the pods another agent, or another build of their engine's version.
        displayName: Outdated
        path: outdated
      - description: 'A summary of the conditions. Pending: no pod runs yet. Running: pods run, but not as the spec asks. Synchronizing: a pod is loading or copying data. Failed: something needs a user''s attention, and is retried.'
        displayName: Phase
        path: phase
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.phase
      - description: The pod that takes writes. Absent while there is none, and with shards.
        displayName: Primary
        path: primary
      - description: The pods that are loaded and in sync.
        displayName: Ready replicas
        path: readyReplicas
      - description: The pods that exist.
        displayName: Replicas
        path: replicas
      - description: The last one-off requests, which are made by annotation.
        displayName: Requests
        path: requests
      - description: Present while slots have yet to move.
        displayName: Resharding
        path: resharding
      - description: What the pods run. A new operator changes none of it.
        displayName: Runtime
        path: runtime
      - description: The label selector of the pods, for the scale subresource.
        displayName: Selector
        path: selector
      - description: Each shard, if there are shards.
        displayName: Shards
        path: shards
      - description: The applications' users that have a password.
        displayName: Users
        path: users
      version: v1
  description: |
    Larder runs Valkey, Redis and Memcached for teams that keep real data in their caches.

    - **RedisCluster** is a primary with its replicas. There are never two writable primaries, an empty pod never wipes its
      replicas, and a rollout or a drain loses no acknowledged write. Replication is asynchronous, so a failure can lose the
      last writes. With `shards`, it runs the engine's cluster mode and failover, and is resharded under load.
    - **RedisBackup** is one backup of a RedisCluster, in S3, Google Cloud Storage or Azure.
    - **Memcached** is a set of servers with stable addresses, for clients to hash their keys over.

    Upgrading the operator restarts no cache pod.

    Every field of a cache is optional. Create a RedisCluster named `shop`, and the Secret `shop-redis` says how to connect to it.
  displayName: Larder
  icon:
  - base64data: PHN2ZyB4bWxucz0iaHR0cDovL3d3dy53My5vcmcvMjAwMC9zdmciIHZpZXdCb3g9IjAgMCA2NCA2NCI+CiAgPHJlY3QgeD0iMTQiIHk9IjEzIiB3aWR0aD0iMzYiIGhlaWdodD0iNDYiIHJ4PSI5IiBmaWxsPSIjZGZlZWYyIiBzdHJva2U9IiMzMzQyNGEiIHN0cm9rZS13aWR0aD0iMyIvPgogIDxwYXRoIGQ9Ik0xNyAyN2gzMHYyMmE3IDcgMCAwIDEtNyA3SDI0YTcgNyAwIDAgMS03LTd6IiBmaWxsPSIjYjMyNjRhIi8+CiAgPHJlY3QgeD0iMTciIHk9IjUiIHdpZHRoPSIzMCIgaGVpZ2h0PSI5IiByeD0iMiIgZmlsbD0iI2UwYTUyNiIgc3Ryb2tlPSIjMzM0MjRhIiBzdHJva2Utd2lkdGg9IjMiLz4KICA8cmVjdCB4PSIyMyIgeT0iMzUiIHdpZHRoPSIxOCIgaGVpZ2h0PSIxMiIgcng9IjIiIGZpbGw9IiNmZmZhZjAiLz4KPC9zdmc+Cg==
    mediatype: image/svg+xml
  install:
    spec:
      clusterPermissions:
      - rules:
        - apiGroups:
          - cache.larder.dev
          resources:
          - redisclusters
          - memcacheds
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - cache.larder.dev
          resources:
          - redisclusters
          - memcacheds
          verbs:
          - patch
        - apiGroups:
          - cache.larder.dev
          resources:
          - redisbackups
          verbs:
          - get
          - list
          - watch
          - create
          - patch
          - delete
        - apiGroups:
          - cache.larder.dev
          resources:
          - redisclusters/status
          - memcacheds/status
          - redisbackups/status
          - redisclusters/finalizers
          - memcacheds/finalizers
          - redisbackups/finalizers
          verbs:
          - update
        - apiGroups:
          - apps
          resources:
          - statefulsets
          verbs:
          - get
          - list
          - watch
          - create
          - patch
          - update
          - delete
        - apiGroups:
          - ''
          resources:
          - services
          verbs:
          - get
          - list
          - watch
          - create
          - patch
          - update
          - delete
        - apiGroups:
          - ''
          resources:
          - secrets
          - serviceaccounts
          verbs:
          - get
          - list
          - watch
          - create
          - patch
          - update
        - apiGroups:
          - ''
          resources:
          - pods
          verbs:
          - list
          - watch
          - patch
          - delete
        - apiGroups:
          - ''
          resources:
          - pods
          verbs:
          - create
        - apiGroups:
          - ''
          resources:
          - persistentvolumeclaims
          verbs:
          - get
          - list
          - watch
          - patch
          - delete
        - apiGroups:
          - ''
          resources:
          - events
          verbs:
          - list
          - create
        - apiGroups:
          - coordination.k8s.io
          resources:
          - leases
          verbs:
          - get
          - list
          - watch
          - create
          - patch
          - update
        - apiGroups:
          - rbac.authorization.k8s.io
          resources:
          - roles
          - rolebindings
          verbs:
          - get
          - list
          - watch
          - create
          - patch
          - update
        - apiGroups:
          - networking.k8s.io
          resources:
          - networkpolicies
          verbs:
          - get
          - list
          - watch
          - create
          - patch
          - update
          - delete
        - apiGroups:
          - policy
          resources:
          - poddisruptionbudgets
          verbs:
          - get
          - list
          - watch
          - create
          - patch
          - update
          - delete
        - apiGroups:
          - apiextensions.k8s.io
          resourceNames:
          - memcacheds.cache.larder.dev
          resources:
          - customresourcedefinitions
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - apiextensions.k8s.io
          resourceNames:
          - memcacheds.cache.larder.dev
          resources:
          - customresourcedefinitions/status
          verbs:
          - patch
        serviceAccountName: larder
      deployments:
      - label:
          app.kubernetes.io/component: operator
          app.kubernetes.io/name: larder
          app.kubernetes.io/version: 0.1.0
        name: larder
        spec:
          replicas: 2
          selector:
            matchLabels:
              app.kubernetes.io/component: operator
              app.kubernetes.io/name: larder
          strategy:
            rollingUpdate:
              maxSurge: 1
              maxUnavailable: 0
          template:
            metadata:
              labels:
                app.kubernetes.io/component: operator
                app.kubernetes.io/name: larder
                app.kubernetes.io/version: 0.1.0
            spec:
              affinity:
                podAntiAffinity:
                  preferredDuringSchedulingIgnoredDuringExecution:
                  - podAffinityTerm:
                      labelSelector:
                        matchLabels:
                          app.kubernetes.io/component: operator
                          app.kubernetes.io/name: larder
                      matchLabelKeys:
                      - pod-template-hash
                      topologyKey: kubernetes.io/hostname
                    weight: 100
              containers:
              - env:
                - name: LARDER_POD_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.name
                - name: LARDER_POD_UID
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.uid
                - name: RELATED_IMAGE_AGENT
                  value: larder:0.1.0
                - name: LARDER_LOG_LEVEL
                  value: info
                - name: LARDER_MEMCACHED_REPOSITORY
                  value: memcached
                - name: LARDER_MEMCACHED_VERSION
                  value: '1.6'
                - name: LARDER_REDIS_REPOSITORY
                  value: redis
                - name: LARDER_REDIS_VERSION
                  value: '8.8'
                - name: LARDER_VALKEY_REPOSITORY
                  value: valkey/valkey
                - name: LARDER_VALKEY_VERSION
                  value: '9.1'
                - name: LARDER_WEBHOOK_CERTIFICATES
                  value: mounted
                - name: LARDER_WEBHOOK_CERTIFICATE_SECONDS
                  value: '31536000'
                - name: LARDER_WEBHOOK_PORT
                  value: '9443'
                image: larder:0.1.0
                imagePullPolicy: IfNotPresent
                livenessProbe:
                  httpGet:
                    path: /healthz
                    port: http
                  periodSeconds: 10
                  timeoutSeconds: 5
                name: operator
                ports:
                - containerPort: 8080
                  name: http
                - containerPort: 9443
                  name: webhook
                readinessProbe:
                  httpGet:
                    path: /readyz
                    port: http
                  periodSeconds: 3
                  timeoutSeconds: 3
                resources:
                  limits:
                    memory: 256Mi
                  requests:
                    cpu: 50m
                    memory: 64Mi
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities:
                    drop:
                    - ALL
                  readOnlyRootFilesystem: true
                terminationMessagePolicy: FallbackToLogsOnError
              enableServiceLinks: false
              securityContext:
                runAsNonRoot: true
                seccompProfile:
                  type: RuntimeDefault
              serviceAccountName: larder
              tolerations:
              - effect: NoExecute
                key: node.kubernetes.io/not-ready
                operator: Exists
                tolerationSeconds: 30
              - effect: NoExecute
                key: node.kubernetes.io/unreachable
                operator: Exists
                tolerationSeconds: 30
      permissions:
      - rules:
        - apiGroups:
          - coordination.k8s.io
          resources:
          - leases
          verbs:
          - get
          - create
          - update
        serviceAccountName: larder
    strategy: deployment
  installModes:
  - supported: false
    type: OwnNamespace
  - supported: false
    type: SingleNamespace
  - supported: false
    type: MultiNamespace
  - supported: true
    type: AllNamespaces
  keywords:
  - valkey
  - redis
  - memcached
  - cache
  links:
  - name: Valkey
    url: https://valkey.io
  - name: Redis
    url: https://redis.io
  - name: Memcached
    url: https://memcached.org
  maintainers:
  - email: maintainers@example.com
    name: Larder
  maturity: beta
  minKubeVersion: 1.30.0
  provider:
    name: Larder
  relatedImages:
  - image: larder:0.1.0
    name: agent
  version: 0.1.0
  webhookdefinitions:
  - admissionReviewVersions:
    - v1
    containerPort: 443
    deploymentName: larder
    failurePolicy: Ignore
    generateName: validate.cache.larder.dev
    matchPolicy: Equivalent
    rules:
    - apiGroups:
      - cache.larder.dev
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - redisclusters
      - memcacheds
      scope: Namespaced
    sideEffects: None
    targetPort: 9443
    timeoutSeconds: 2
    type: ValidatingAdmissionWebhook
    webhookPath: /validate
  - admissionReviewVersions:
    - v1
    containerPort: 443
    conversionCRDs:
    - memcacheds.cache.larder.dev
    deploymentName: larder
    generateName: convert.cache.larder.dev
    sideEffects: None
    targetPort: 9443
    type: ConversionWebhook
    webhookPath: /convert
