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
    - description: Independent Memcached servers with stable addresses. Clients spread their keys over them.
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
      - description: If set, clients need a password. Memcached then speaks only its text protocol, and not every client can log in with that. Adding or removing it, or changing the password, restarts the pods.
        displayName: Auth
        path: auth
      - description: Labels and annotations for every child, including the pods and volume claims. Changing them restarts no pod.
        displayName: Common metadata
        path: commonMetadata
      - description: Memcached's settings. Changing them restarts the pods one at a time.
        displayName: Config
        path: config
      - description: An image to run instead of the official one. It overrides `version`, and must have `memcached` on its PATH.
        displayName: Image
        path: image
      - description: How long a restarted pod must have been ready before a rollout restarts the next. It gives clients time to use that pod again. If absent, it is 130.
        displayName: Min ready seconds
        path: minReadySeconds
      - description: The clients that a NetworkPolicy admits. If absent, it admits the pods of this namespace, unless clients need a password or a certificate.
        displayName: Network policy
        path: networkPolicy
      - description: 'A patch for the pod template, merged as `kubectl patch` would: containers, volumes and environment variables merge by name, and `null` removes a field. Memcached''s container is named `cache`.'
        displayName: Pod template
        path: podTemplate
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: The number of pods.
        displayName: Replicas
        path: replicas
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:podCount
      - description: The resources of the `cache` container. Larder derives the memory for items from the memory limit, or from the request if there is no limit. If absent, the memory request and limit are both 512Mi.
        displayName: Resources
        path: resources
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:resourceRequirements
      - description: If set, clients use TLS on port 11212. Adding or removing it, or changing `allowPlaintext` or `requireClientCertificate`, restarts the pods.
        displayName: Tls
        path: tls
      - description: When the pods get new agent and engine images after an operator upgrade. WithNextRestart waits for the next rollout. Automatic starts a rollout at once.
        displayName: Update policy
        path: updatePolicy
      - description: Memcached's version, which is the tag of its official image. Put it in quotes in YAML. If absent, the cache gets the operator's default version when it is created, and keeps it.
        displayName: Version
        path: version
      statusDescriptors:
      - description: The last valid spec, as JSON. While the current spec is invalid, Larder manages the cache according to this one.
        displayName: Applied spec
        path: appliedSpec
      - description: The Secret that tells applications how to connect, following the Service Binding convention.
        displayName: Binding
        path: binding
      - description: The TLS certificate that the pods serve.
        displayName: Certificate
        path: certificate
      - description: The conditions Ready, Progressing and Degraded. A RedisCluster also has FailoverReady, Redundant, DataLost and AgentsCurrent, and with `spec.external` ExternalAccess.
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: The generation of the spec that this status describes.
        displayName: Observed generation
        path: observedGeneration
      - description: True if a restart would give the pods a different agent image, or a different image of the same engine version.
        displayName: Outdated
        path: outdated
      - description: 'A summary of the conditions. Pending: no pod is running yet. Running: pods are running, but do not match the spec yet. Synchronizing: a pod is loading or copying data. Ready: the cache matches the spec. Failed: something needs your attention, and the operator keeps retrying. Terminating: the resource is being deleted.'
        displayName: Phase
        path: phase
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.phase
      - description: The names of the pods.
        displayName: Pods
        path: pods
      - description: The number of pods that are ready and in sync. With shards, the lowest number in any shard that has slots.
        displayName: Ready replicas
        path: readyReplicas
      - description: The number of pods that exist. With shards, the highest number in any shard.
        displayName: Replicas
        path: replicas
      - description: The version and images that the pods run. An operator upgrade does not change them, unless `updatePolicy` is Automatic.
        displayName: Runtime
        path: runtime
      - description: The label selector of the pods, for the scale subresource.
        displayName: Selector
        path: selector
      version: v1
    - description: Memcached servers, with the fields of the Operator SDK's sample. `v1` has more fields.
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
      - description: Memcached's port. It must be 11211, and exists because some versions of the sample set it.
        displayName: Container port
        path: containerPort
      - description: The number of pods. In `v1`, this is `replicas`.
        displayName: Size
        path: size
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:podCount
      - description: The fields that exist only in `v1`. Larder sets this instead of the annotation if the annotations would be too large.
        displayName: V1 fields
        path: v1Fields
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:hidden
      statusDescriptors:
      - description: The last valid spec, as JSON. While the current spec is invalid, Larder manages the cache according to this one.
        displayName: Applied spec
        path: appliedSpec
      - description: The Secret that tells applications how to connect, following the Service Binding convention.
        displayName: Binding
        path: binding
      - description: The TLS certificate that the pods serve.
        displayName: Certificate
        path: certificate
      - description: The conditions Ready, Progressing and Degraded. A RedisCluster also has FailoverReady, Redundant, DataLost and AgentsCurrent, and with `spec.external` ExternalAccess.
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: The names of the pods. In `v1`, this is `pods`.
        displayName: Nodes
        path: nodes
      - description: The generation of the spec that this status describes.
        displayName: Observed generation
        path: observedGeneration
      - description: True if a restart would give the pods a different agent image, or a different image of the same engine version.
        displayName: Outdated
        path: outdated
      - description: 'A summary of the conditions. Pending: no pod is running yet. Running: pods are running, but do not match the spec yet. Synchronizing: a pod is loading or copying data. Ready: the cache matches the spec. Failed: something needs your attention, and the operator keeps retrying. Terminating: the resource is being deleted.'
        displayName: Phase
        path: phase
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.phase
      - description: The number of pods that are ready and in sync. With shards, the lowest number in any shard that has slots.
        displayName: Ready replicas
        path: readyReplicas
      - description: The number of pods that exist. With shards, the highest number in any shard.
        displayName: Replicas
        path: replicas
      - description: The version and images that the pods run. An operator upgrade does not change them, unless `updatePolicy` is Automatic.
        displayName: Runtime
        path: runtime
      - description: The label selector of the pods, for the scale subresource.
        displayName: Selector
        path: selector
      version: v1alpha1
    - description: One backup of a RedisCluster, written to the store in that RedisCluster's `spec.backup`.
      displayName: RedisBackup
      kind: RedisBackup
      name: redisbackups.cache.larder.dev
      resources:
      - kind: Pod
        name: ''
        version: v1
      specDescriptors:
      - description: The name of a RedisCluster in the same namespace. It must have `spec.backup`. This field cannot be changed.
        displayName: Cluster name
        path: clusterName
      - description: Whether the backup's files are kept or deleted when this resource is deleted.
        displayName: When deleted
        path: whenDeleted
      statusDescriptors:
      - description: The total size of the RDB files. It is set when the backup is complete.
        displayName: Bytes
        path: bytes
      - description: The conditions Ready and Degraded.
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: The generation of the spec that this status describes.
        displayName: Observed generation
        path: observedGeneration
      - description: Pending, then Running, and finally Ready or Failed. A failed backup stays failed. The phase is Terminating while the files are being deleted.
        displayName: Phase
        path: phase
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.phase
      - description: The pod that the backup is taken from.
        displayName: Pod
        path: pod
      - description: The UID of that pod.
        displayName: Pod uid
        path: podUid
      - description: The SHA-256 of the RDB file, in hex. With shards, the checksums are in the backup's manifest instead.
        displayName: Sha256
        path: sha256
      - description: With shards, the pod that each shard's file is taken from. It replaces `pod`.
        displayName: Shards
        path: shards
      - description: With shards, the files were taken less than this many seconds apart, by the clocks of their nodes. Absent if a pod's agent is too old to tell.
        displayName: Spread seconds
        path: spreadSeconds
      - description: The folder that holds this backup. To restore it, you can copy this into `restore.store` of a new RedisCluster.
        displayName: Store
        path: store
      version: v1
    - description: 'A Valkey or Redis cache: one primary with replicas, or several shards in cluster mode.'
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
      - description: The password and the rules of the `default` user, and how long old passwords keep working.
        displayName: Auth
        path: auth
      - description: Where backups are stored, and when they are taken. Changing it restarts no pod.
        displayName: Backup
        path: backup
      - description: Labels and annotations for every child, including the pods and volume claims. Changing them restarts no pod.
        displayName: Common metadata
        path: commonMetadata
      - description: Engine settings, as in `valkey.conf` or `redis.conf`. Values are strings, integers or booleans, or lists for settings that repeat, such as `save` and `loadmodule`. Most changes apply without a restart. A setting that the engine reads only at startup restarts the pods one at a time.
        displayName: Config
        path: config
      - description: 'When a write is acknowledged. Replicated: once the replicas have it, so that it survives the loss of any one pod or node. Async: at once, which is faster, but a failover can lose the last writes. If absent, it is Replicated. Changing it restarts the pods one at a time.'
        displayName: Durability
        path: durability
      - description: The server to run. It cannot be changed later.
        displayName: Engine
        path: engine
      - description: Makes the cache usable from outside the Kubernetes cluster. It needs `tls`. Changing it restarts no pod.
        displayName: External
        path: external
      - description: The timeouts that trigger a failover. Changing them restarts no pod.
        displayName: Failover
        path: failover
      - description: Makes a new cache a read-only replica of an external server, the source, in order to migrate from it. Removing this field makes the cache writable, and cannot be undone.
        displayName: Follow
        path: follow
      - description: An image to run instead of the official one. It overrides `version`, and must have the engine's server on its PATH.
        displayName: Image
        path: image
      - description: If set, Larder creates a NetworkPolicy that admits only these clients.
        displayName: Network policy
        path: networkPolicy
      - description: 'A patch for the pod template, merged as `kubectl patch` would: containers, volumes and environment variables merge by name, and `null` removes a field. The engine''s container is named `cache`.'
        displayName: Pod template
        path: podTemplate
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: The number of pods, including the primary. With shards, the number of pods in each shard.
        displayName: Replicas
        path: replicas
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:podCount
      - description: The resources of the `cache` container. Larder derives `maxmemory` from the memory limit. If absent, the memory request and limit are both 512Mi. With neither a CPU request nor a CPU limit, the pod requests 100m.
        displayName: Resources
        path: resources
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:resourceRequirements
      - description: A backup or RDB file that a new cache starts from. It is loaded once. To restore into an existing cache, run `kubectl larder restore`.
        displayName: Restore
        path: restore
      - description: If set, clients can find the primary with the Sentinel protocol, through the Service `NAME-redis-sentinel`.
        displayName: Sentinel
        path: sentinel
      - description: Settings of the write Service `NAME-redis` and the read Service `NAME-redis-ro`.
        displayName: Service
        path: service
      - description: The number of shards. Setting it turns on cluster mode, which clients must support. Changing it moves slots while the cache keeps serving. You can add it to an existing cache, but you cannot remove it later. If absent, there is one primary.
        displayName: Shards
        path: shards
      - description: Pairs the cache with one in another Kubernetes cluster, so that one of the two is a read-only copy of the other. Changing it restarts no pod.
        displayName: Standby
        path: standby
      - description: Gives each pod a volume with an append-only file, which is synced once a second. If absent, the data lasts only as long as one of the pods does.
        displayName: Storage
        path: storage
      - description: If set, clients and replicas use TLS on port 6380. Changing it restarts no pod.
        displayName: Tls
        path: tls
      - description: When the pods get new agent and engine images after an operator upgrade. WithNextRestart waits for the next rollout. Automatic starts a rollout at once.
        displayName: Update policy
        path: updatePolicy
      - description: ACL users in addition to `default`, each with its own password and rules. Changing them restarts no pod.
        displayName: Users
        path: users
      - description: The engine's version, which is the tag of its official image. Valkey 9, Redis 7 and Redis 8 are supported. Put it in quotes in YAML. If absent, the cache gets the operator's default version when it is created, and keeps it.
        displayName: Version
        path: version
      statusDescriptors:
      - description: The last valid spec, as JSON. While the current spec is invalid, Larder manages the cache according to this one.
        displayName: Applied spec
        path: appliedSpec
      - description: The state of the backup schedule.
        displayName: Backup
        path: backup
      - description: The Secret that tells applications how to connect, following the Service Binding convention.
        displayName: Binding
        path: binding
      - description: The TLS certificate that the pods serve.
        displayName: Certificate
        path: certificate
      - description: The conditions Ready, Progressing and Degraded. A RedisCluster also has FailoverReady, Redundant, DataLost and AgentsCurrent, and with `spec.external` ExternalAccess.
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: The last time that the cache went on without its data, or with old data. Absent if it never has.
        displayName: Data loss
        path: dataLoss
      - description: The engine version of the current or most recent primary. Larder rejects a downgrade that cannot read its data.
        displayName: Engine version
        path: engineVersion
      - description: A counter that rises with each change of primary and each move of slots.
        displayName: Epoch
        path: epoch
      - description: Where outside clients connect, as HOST:PORT. Absent without `spec.external`, and until the Service has an address.
        displayName: External address
        path: externalAddress
      - description: The last few changes of primary, newest first.
        displayName: Failovers
        path: failovers
      - description: The generation of the spec that this status describes.
        displayName: Observed generation
        path: observedGeneration
      - description: The result of `restore` or `follow`. Absent until the data has been loaded.
        displayName: Origin
        path: origin
      - description: True if a restart would give the pods a different agent image, or a different image of the same engine version.
        displayName: Outdated
        path: outdated
      - description: 'A summary of the conditions. Pending: no pod is running yet. Running: pods are running, but do not match the spec yet. Synchronizing: a pod is loading or copying data. Ready: the cache matches the spec. Failed: something needs your attention, and the operator keeps retrying. Terminating: the resource is being deleted.'
        displayName: Phase
        path: phase
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.phase
      - description: The pod that accepts writes. Absent if there is no primary, or if the cache has shards.
        displayName: Primary
        path: primary
      - description: The number of pods that are ready and in sync. With shards, the lowest number in any shard that has slots.
        displayName: Ready replicas
        path: readyReplicas
      - description: The number of pods that exist. With shards, the highest number in any shard.
        displayName: Replicas
        path: replicas
      - description: The results of the most recent requests, which you make with annotations.
        displayName: Requests
        path: requests
      - description: The progress of resharding. Absent if no slots need to move.
        displayName: Resharding
        path: resharding
      - description: The version and images that the pods run. An operator upgrade does not change them, unless `updatePolicy` is Automatic.
        displayName: Runtime
        path: runtime
      - description: The label selector of the pods, for the scale subresource.
        displayName: Selector
        path: selector
      - description: The primary and slots of each shard.
        displayName: Shards
        path: shards
      - description: The role of this cache in `spec.standby`, and how far the standby is behind.
        displayName: Standby
        path: standby
      - description: The application users that have a password.
        displayName: Users
        path: users
      version: v1
  description: |
    Larder runs Valkey, Redis and Memcached for teams that keep real data in their caches.

    - **RedisCluster** is a primary with its replicas. There are never two writable primaries, an empty pod never wipes its
      replicas, and an acknowledged write survives the loss of any one pod or node. With `shards`, it runs the engine's cluster
      mode and is resharded under load, but a failover can lose the last writes.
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
          - secrets
          - serviceaccounts
          verbs:
          - delete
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
          - delete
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
          - delete
        - apiGroups:
          - discovery.k8s.io
          resources:
          - endpointslices
          verbs:
          - get
          - list
          - watch
          - create
          - patch
          - update
          - delete
        - apiGroups:
          - discovery.k8s.io
          resources:
          - endpointslices/restricted
          verbs:
          - create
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
          - admissionregistration.k8s.io
          resourceNames:
          - larder-routing
          - larder-crds
          resources:
          - validatingadmissionpolicies
          - validatingadmissionpolicybindings
          verbs:
          - get
          - list
          - watch
          - create
          - patch
        - apiGroups:
          - ''
          resources:
          - nodes
          verbs:
          - list
          - watch
        - apiGroups:
          - ''
          resources:
          - namespaces
          verbs:
          - list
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
                - name: LARDER_MEMORY_LIMIT
                  valueFrom:
                    resourceFieldRef:
                      divisor: '1'
                      resource: limits.memory
                - name: RELATED_IMAGE_AGENT
                  value: larder:0.1.0
                - name: LARDER_LOG_LEVEL
                  value: info
                - name: LARDER_MEMCACHED_REPOSITORY
                  value: docker.io/library/memcached
                - name: LARDER_MEMCACHED_VERSION
                  value: '1.6'
                - name: LARDER_REDIS_REPOSITORY
                  value: docker.io/library/redis
                - name: LARDER_REDIS_VERSION
                  value: '8.8'
                - name: LARDER_VALKEY_REPOSITORY
                  value: docker.io/valkey/valkey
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
                  failureThreshold: 12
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
              topologySpreadConstraints:
              - labelSelector:
                  matchLabels:
                    app.kubernetes.io/component: operator
                    app.kubernetes.io/name: larder
                matchLabelKeys:
                - pod-template-hash
                maxSkew: 1
                topologyKey: kubernetes.io/hostname
                whenUnsatisfiable: ScheduleAnyway
      permissions:
      - rules:
        - apiGroups:
          - coordination.k8s.io
          resources:
          - leases
          verbs:
          - get
          - list
          - watch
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
