apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-0
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-1
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-2
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-0
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  minAvailable: 1
  selector:
    matchLabels:
      cache.larder.dev/kind: RedisCluster
      cache.larder.dev/name: shop
      cache.larder.dev/shard: '0'
  unhealthyPodEvictionPolicy: IfHealthyBudget
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-1
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  minAvailable: 1
  selector:
    matchLabels:
      cache.larder.dev/kind: RedisCluster
      cache.larder.dev/name: shop
      cache.larder.dev/shard: '1'
  unhealthyPodEvictionPolicy: IfHealthyBudget
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-2
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  minAvailable: 1
  selector:
    matchLabels:
      cache.larder.dev/kind: RedisCluster
      cache.larder.dev/name: shop
      cache.larder.dev/shard: '2'
  unhealthyPodEvictionPolicy: IfHealthyBudget
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
rules:
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - shop-redis-0
  - shop-redis-1
  - shop-redis-2
  resources:
  - leases
  verbs:
  - get
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: shop-redis
subjects:
- kind: ServiceAccount
  name: shop-redis
  namespace: team
---
apiVersion: v1
data:
  host: c2hvcC1yZWRpcy50ZWFtLnN2Yw==
  password: Z2VuZXJhdGVk
  port: NjM3OQ==
  type: cmVkaXM=
  uri: cmVkaXM6Ly9kZWZhdWx0OmdlbmVyYXRlZEBzaG9wLXJlZGlzLnRlYW0uc3ZjOjYzNzk=
  username: ZGVmYXVsdA==
kind: Secret
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
type: servicebinding.io/redis
---
apiVersion: v1
data:
  generated-password: Z2VuZXJhdGVk
  keyring.json: eyJkZWZhdWx0Ijp7Imhhc2giOiJlMGNiODAwYTVjY2RhNGNiMWIyYWQ3OTkwZGUwODJhYWExZTQwZTc3MTg5OGMwYmNiMjhmY2IyM2MyNjFlNDIyIiwib2xkIjpbXX19
  operator-password: b3BlcmF0b3I=
  password: Z2VuZXJhdGVk
  replication-password: cmVwbGljYXRpb24=
  settings.json: eyJjbG9zZWRCdXMiOnRydWUsImNvbmZpZyI6e30sImZlbmNlTXMiOjIwMDAsImZvbGxvd2luZyI6ZmFsc2UsImhhbmdNcyI6NjAwMDAsImxpdmVSZXZpc2lvbiI6IjQzM2UzNjg1NmRhNzY4ZmItY2xvc2VkIiwibG9ncyI6eyJjbHVzdGVySWQiOiIiLCJlbnYiOiIiLCJuYW1lc3BhY2UiOiJ0ZWFtIiwicmVzb3VyY2UiOiJzaG9wIiwicmVzb3VyY2VVaWQiOiIwYTFiMmMzZC11aWQifSwicGFzc3dvcmRIYXNoZXMiOlsiZTBjYjgwMGE1Y2NkYTRjYjFiMmFkNzk5MGRlMDgyYWFhMWU0MGU3NzE4OThjMGJjYjI4ZmNiMjNjMjYxZTQyMiJdLCJwb2RzIjpbInNob3AtcmVkaXMtMC0wIiwic2hvcC1yZWRpcy0wLTEiLCJzaG9wLXJlZGlzLTEtMCIsInNob3AtcmVkaXMtMS0xIiwic2hvcC1yZWRpcy0yLTAiLCJzaG9wLXJlZGlzLTItMSJdLCJyZXN0b3JpbmciOmZhbHNlLCJyZXZpc2lvbiI6IjFkMGYwMWYxYjZiZDlhODgiLCJzZW50aW5lbCI6bnVsbCwic2hhcmRzIjozLCJ0bHMiOm51bGwsInVzZXJzIjpbXX0=
  tls.crt: YWdlbnQgY2VydGlmaWNhdGU=
  tls.key: YWdlbnQga2V5
kind: Secret
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-system
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
type: Opaque
---
apiVersion: v1
kind: Service
metadata:
  annotations: {}
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  ports:
  - appProtocol: tcp
    name: redis
    port: 6379
    protocol: TCP
    targetPort: 6379
  selector:
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-pod-0-0
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  ports:
  - appProtocol: tcp
    name: redis
    port: 6379
    protocol: TCP
    targetPort: 6379
  publishNotReadyAddresses: true
  selector:
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
    cache.larder.dev/serving: 'true'
    statefulset.kubernetes.io/pod-name: shop-redis-0-0
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-pod-0-1
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  ports:
  - appProtocol: tcp
    name: redis
    port: 6379
    protocol: TCP
    targetPort: 6379
  publishNotReadyAddresses: true
  selector:
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
    cache.larder.dev/serving: 'true'
    statefulset.kubernetes.io/pod-name: shop-redis-0-1
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-pod-1-0
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  ports:
  - appProtocol: tcp
    name: redis
    port: 6379
    protocol: TCP
    targetPort: 6379
  publishNotReadyAddresses: true
  selector:
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
    cache.larder.dev/serving: 'true'
    statefulset.kubernetes.io/pod-name: shop-redis-1-0
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-pod-1-1
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  ports:
  - appProtocol: tcp
    name: redis
    port: 6379
    protocol: TCP
    targetPort: 6379
  publishNotReadyAddresses: true
  selector:
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
    cache.larder.dev/serving: 'true'
    statefulset.kubernetes.io/pod-name: shop-redis-1-1
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-pod-2-0
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  ports:
  - appProtocol: tcp
    name: redis
    port: 6379
    protocol: TCP
    targetPort: 6379
  publishNotReadyAddresses: true
  selector:
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
    cache.larder.dev/serving: 'true'
    statefulset.kubernetes.io/pod-name: shop-redis-2-0
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-pod-2-1
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  ports:
  - appProtocol: tcp
    name: redis
    port: 6379
    protocol: TCP
    targetPort: 6379
  publishNotReadyAddresses: true
  selector:
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
    cache.larder.dev/serving: 'true'
    statefulset.kubernetes.io/pod-name: shop-redis-2-1
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-pods
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  clusterIP: None
  ports:
  - appProtocol: tcp
    name: redis
    port: 6379
    protocol: TCP
    targetPort: 6379
  - appProtocol: tcp
    name: bus
    port: 16379
    protocol: TCP
    targetPort: 16379
  - appProtocol: tls
    name: peers
    port: 6381
    protocol: TCP
    targetPort: 6381
  - appProtocol: tls
    name: agent
    port: 7379
    protocol: TCP
    targetPort: 7379
  - appProtocol: http
    name: probes
    port: 9121
    protocol: TCP
    targetPort: 9121
  publishNotReadyAddresses: true
  selector:
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
---
apiVersion: v1
kind: Service
metadata:
  annotations: {}
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-ro
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  ports:
  - appProtocol: tcp
    name: redis
    port: 6379
    protocol: TCP
    targetPort: 6379
  selector:
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  type: ClusterIP
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  annotations:
    cache.larder.dev/applied-spec: '{"engine":"valkey","replicas":2,"shards":3,"updatePolicy":"WithNextRestart"}'
    cache.larder.dev/runtime: '{"agentImage":"larder:1","engineImage":"docker.io/valkey/valkey:9.1","revision":"1d0f01f1b6bd9a88","version":"9.1","versionChosen":true}'
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-0
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  podManagementPolicy: Parallel
  replicas: 2
  selector:
    matchLabels:
      cache.larder.dev/kind: RedisCluster
      cache.larder.dev/name: shop
      cache.larder.dev/shard: '0'
  serviceName: shop-redis-pods
  template:
    metadata:
      annotations:
        cache.larder.dev/config: '{}'
        cache.larder.dev/revision: 1d0f01f1b6bd9a88
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: larder,data
        kubectl.kubernetes.io/default-container: cache
      labels:
        app.kubernetes.io/component: cache
        app.kubernetes.io/instance: shop
        app.kubernetes.io/managed-by: larder
        app.kubernetes.io/name: rediscluster
        cache.larder.dev/kind: RedisCluster
        cache.larder.dev/name: shop
        cache.larder.dev/serving: 'true'
        cache.larder.dev/shard: '0'
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  cache.larder.dev/kind: RedisCluster
                  cache.larder.dev/name: shop
                  cache.larder.dev/shard: '0'
              topologyKey: kubernetes.io/hostname
            weight: 100
      containers:
      - command:
        - /larder/larder-agent
        - redis
        env:
        - name: LARDER_ENGINE
          value: valkey
        - name: LARDER_LEASE
          value: shop-redis
        - name: LARDER_PEERS
          value: shop-redis-pods.team.svc
        - name: LARDER_PERSISTENT
          value: 'false'
        - name: LARDER_POD_NAME
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
        - name: LARDER_POD_UID
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.uid
        - name: LARDER_POD_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        - name: LARDER_REVISION
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.annotations['cache.larder.dev/revision']
        - name: LARDER_CONFIG
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.annotations['cache.larder.dev/config']
        - name: LARDER_MEMORY
          valueFrom:
            resourceFieldRef:
              divisor: '1'
              resource: limits.memory
        - name: LARDER_DISK_LIMIT
          valueFrom:
            resourceFieldRef:
              divisor: '1'
              resource: limits.ephemeral-storage
        - name: LARDER_GRACE_SECONDS
          value: '60'
        - name: LARDER_SHARD
          value: '0'
        image: docker.io/valkey/valkey:9.1
        imagePullPolicy: IfNotPresent
        name: cache
        ports:
        - containerPort: 9121
          name: probes
          protocol: TCP
        - containerPort: 6379
          name: redis
          protocol: TCP
        - containerPort: 16379
          name: bus
          protocol: TCP
        - containerPort: 7379
          name: agent
          protocol: TCP
        readinessProbe:
          failureThreshold: 2
          httpGet:
            path: /readyz
            port: probes
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 100m
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /larder
          name: larder
        - mountPath: /etc/larder
          name: larder-system
          readOnly: true
        - mountPath: /data
          name: data
      enableServiceLinks: false
      initContainers:
      - command:
        - /larder-agent
        - install
        - /larder/larder-agent
        image: larder:1
        imagePullPolicy: IfNotPresent
        name: agent
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 100m
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /larder
          name: larder
      securityContext:
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 999
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: shop-redis
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            cache.larder.dev/kind: RedisCluster
            cache.larder.dev/name: shop
            cache.larder.dev/shard: '0'
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
      - labelSelector:
          matchLabels:
            cache.larder.dev/kind: RedisCluster
            cache.larder.dev/name: shop
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - emptyDir: {}
        name: larder
      - name: larder-system
        secret:
          items:
          - key: tls.crt
            path: tls.crt
          - key: tls.key
            path: tls.key
          - key: operator-password
            path: operator-password
          - key: replication-password
            path: replication-password
          - key: settings.json
            path: settings.json
          secretName: shop-redis-system
      - emptyDir: {}
        name: data
  updateStrategy:
    type: OnDelete
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  annotations:
    cache.larder.dev/applied-spec: '{"engine":"valkey","replicas":2,"shards":3,"updatePolicy":"WithNextRestart"}'
    cache.larder.dev/runtime: '{"agentImage":"larder:1","engineImage":"docker.io/valkey/valkey:9.1","revision":"1d0f01f1b6bd9a88","version":"9.1","versionChosen":true}'
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-1
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  podManagementPolicy: Parallel
  replicas: 2
  selector:
    matchLabels:
      cache.larder.dev/kind: RedisCluster
      cache.larder.dev/name: shop
      cache.larder.dev/shard: '1'
  serviceName: shop-redis-pods
  template:
    metadata:
      annotations:
        cache.larder.dev/config: '{}'
        cache.larder.dev/revision: 1d0f01f1b6bd9a88
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: larder,data
        kubectl.kubernetes.io/default-container: cache
      labels:
        app.kubernetes.io/component: cache
        app.kubernetes.io/instance: shop
        app.kubernetes.io/managed-by: larder
        app.kubernetes.io/name: rediscluster
        cache.larder.dev/kind: RedisCluster
        cache.larder.dev/name: shop
        cache.larder.dev/serving: 'true'
        cache.larder.dev/shard: '1'
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  cache.larder.dev/kind: RedisCluster
                  cache.larder.dev/name: shop
                  cache.larder.dev/shard: '1'
              topologyKey: kubernetes.io/hostname
            weight: 100
      containers:
      - command:
        - /larder/larder-agent
        - redis
        env:
        - name: LARDER_ENGINE
          value: valkey
        - name: LARDER_LEASE
          value: shop-redis
        - name: LARDER_PEERS
          value: shop-redis-pods.team.svc
        - name: LARDER_PERSISTENT
          value: 'false'
        - name: LARDER_POD_NAME
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
        - name: LARDER_POD_UID
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.uid
        - name: LARDER_POD_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        - name: LARDER_REVISION
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.annotations['cache.larder.dev/revision']
        - name: LARDER_CONFIG
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.annotations['cache.larder.dev/config']
        - name: LARDER_MEMORY
          valueFrom:
            resourceFieldRef:
              divisor: '1'
              resource: limits.memory
        - name: LARDER_DISK_LIMIT
          valueFrom:
            resourceFieldRef:
              divisor: '1'
              resource: limits.ephemeral-storage
        - name: LARDER_GRACE_SECONDS
          value: '60'
        - name: LARDER_SHARD
          value: '1'
        image: docker.io/valkey/valkey:9.1
        imagePullPolicy: IfNotPresent
        name: cache
        ports:
        - containerPort: 9121
          name: probes
          protocol: TCP
        - containerPort: 6379
          name: redis
          protocol: TCP
        - containerPort: 16379
          name: bus
          protocol: TCP
        - containerPort: 7379
          name: agent
          protocol: TCP
        readinessProbe:
          failureThreshold: 2
          httpGet:
            path: /readyz
            port: probes
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 100m
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /larder
          name: larder
        - mountPath: /etc/larder
          name: larder-system
          readOnly: true
        - mountPath: /data
          name: data
      enableServiceLinks: false
      initContainers:
      - command:
        - /larder-agent
        - install
        - /larder/larder-agent
        image: larder:1
        imagePullPolicy: IfNotPresent
        name: agent
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 100m
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /larder
          name: larder
      securityContext:
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 999
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: shop-redis
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            cache.larder.dev/kind: RedisCluster
            cache.larder.dev/name: shop
            cache.larder.dev/shard: '1'
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
      - labelSelector:
          matchLabels:
            cache.larder.dev/kind: RedisCluster
            cache.larder.dev/name: shop
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - emptyDir: {}
        name: larder
      - name: larder-system
        secret:
          items:
          - key: tls.crt
            path: tls.crt
          - key: tls.key
            path: tls.key
          - key: operator-password
            path: operator-password
          - key: replication-password
            path: replication-password
          - key: settings.json
            path: settings.json
          secretName: shop-redis-system
      - emptyDir: {}
        name: data
  updateStrategy:
    type: OnDelete
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  annotations:
    cache.larder.dev/applied-spec: '{"engine":"valkey","replicas":2,"shards":3,"updatePolicy":"WithNextRestart"}'
    cache.larder.dev/runtime: '{"agentImage":"larder:1","engineImage":"docker.io/valkey/valkey:9.1","revision":"1d0f01f1b6bd9a88","version":"9.1","versionChosen":true}'
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-2
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  podManagementPolicy: Parallel
  replicas: 2
  selector:
    matchLabels:
      cache.larder.dev/kind: RedisCluster
      cache.larder.dev/name: shop
      cache.larder.dev/shard: '2'
  serviceName: shop-redis-pods
  template:
    metadata:
      annotations:
        cache.larder.dev/config: '{}'
        cache.larder.dev/revision: 1d0f01f1b6bd9a88
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: larder,data
        kubectl.kubernetes.io/default-container: cache
      labels:
        app.kubernetes.io/component: cache
        app.kubernetes.io/instance: shop
        app.kubernetes.io/managed-by: larder
        app.kubernetes.io/name: rediscluster
        cache.larder.dev/kind: RedisCluster
        cache.larder.dev/name: shop
        cache.larder.dev/serving: 'true'
        cache.larder.dev/shard: '2'
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  cache.larder.dev/kind: RedisCluster
                  cache.larder.dev/name: shop
                  cache.larder.dev/shard: '2'
              topologyKey: kubernetes.io/hostname
            weight: 100
      containers:
      - command:
        - /larder/larder-agent
        - redis
        env:
        - name: LARDER_ENGINE
          value: valkey
        - name: LARDER_LEASE
          value: shop-redis
        - name: LARDER_PEERS
          value: shop-redis-pods.team.svc
        - name: LARDER_PERSISTENT
          value: 'false'
        - name: LARDER_POD_NAME
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
        - name: LARDER_POD_UID
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.uid
        - name: LARDER_POD_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        - name: LARDER_REVISION
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.annotations['cache.larder.dev/revision']
        - name: LARDER_CONFIG
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.annotations['cache.larder.dev/config']
        - name: LARDER_MEMORY
          valueFrom:
            resourceFieldRef:
              divisor: '1'
              resource: limits.memory
        - name: LARDER_DISK_LIMIT
          valueFrom:
            resourceFieldRef:
              divisor: '1'
              resource: limits.ephemeral-storage
        - name: LARDER_GRACE_SECONDS
          value: '60'
        - name: LARDER_SHARD
          value: '2'
        image: docker.io/valkey/valkey:9.1
        imagePullPolicy: IfNotPresent
        name: cache
        ports:
        - containerPort: 9121
          name: probes
          protocol: TCP
        - containerPort: 6379
          name: redis
          protocol: TCP
        - containerPort: 16379
          name: bus
          protocol: TCP
        - containerPort: 7379
          name: agent
          protocol: TCP
        readinessProbe:
          failureThreshold: 2
          httpGet:
            path: /readyz
            port: probes
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 100m
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /larder
          name: larder
        - mountPath: /etc/larder
          name: larder-system
          readOnly: true
        - mountPath: /data
          name: data
      enableServiceLinks: false
      initContainers:
      - command:
        - /larder-agent
        - install
        - /larder/larder-agent
        image: larder:1
        imagePullPolicy: IfNotPresent
        name: agent
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 100m
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /larder
          name: larder
      securityContext:
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 999
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: shop-redis
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            cache.larder.dev/kind: RedisCluster
            cache.larder.dev/name: shop
            cache.larder.dev/shard: '2'
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
      - labelSelector:
          matchLabels:
            cache.larder.dev/kind: RedisCluster
            cache.larder.dev/name: shop
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - emptyDir: {}
        name: larder
      - name: larder-system
        secret:
          items:
          - key: tls.crt
            path: tls.crt
          - key: tls.key
            path: tls.key
          - key: operator-password
            path: operator-password
          - key: replication-password
            path: replication-password
          - key: settings.json
            path: settings.json
          secretName: shop-redis-system
      - emptyDir: {}
        name: data
  updateStrategy:
    type: OnDelete
