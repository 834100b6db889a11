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
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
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
spec:
  ingress:
  - from:
    - podSelector:
        matchLabels:
          cache.larder.dev/kind: RedisCluster
          cache.larder.dev/name: shop
    ports:
    - port: 6379
      protocol: TCP
    - port: 6380
      protocol: TCP
    - port: 7379
      protocol: TCP
    - port: 16379
      protocol: TCP
    - port: 6381
      protocol: TCP
  - from:
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          app.kubernetes.io/component: operator
          app.kubernetes.io/name: larder
    ports:
    - port: 7379
      protocol: TCP
  - ports:
    - port: 9121
      protocol: TCP
  podSelector:
    matchLabels:
      cache.larder.dev/kind: RedisCluster
      cache.larder.dev/name: shop
  policyTypes:
  - Ingress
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
  minAvailable: 0
  selector:
    matchLabels:
      cache.larder.dev/kind: RedisCluster
      cache.larder.dev/name: shop
      cache.larder.dev/shard: '0'
  unhealthyPodEvictionPolicy: AlwaysAllow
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
  minAvailable: 0
  selector:
    matchLabels:
      cache.larder.dev/kind: RedisCluster
      cache.larder.dev/name: shop
      cache.larder.dev/shard: '1'
  unhealthyPodEvictionPolicy: AlwaysAllow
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
  minAvailable: 0
  selector:
    matchLabels:
      cache.larder.dev/kind: RedisCluster
      cache.larder.dev/name: shop
      cache.larder.dev/shard: '2'
  unhealthyPodEvictionPolicy: AlwaysAllow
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
  ca.crt: YXV0aG9yaXRpZXM=
  host: c2hvcC1yZWRpcy50ZWFtLnN2Yw==
  password: Z2VuZXJhdGVk
  port: NjM4MA==
  ssl: dHJ1ZQ==
  type: cmVkaXM=
  uri: cmVkaXNzOi8vZGVmYXVsdDpnZW5lcmF0ZWRAc2hvcC1yZWRpcy50ZWFtLnN2Yzo2Mzgw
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
  ca.crt: YXV0aG9yaXRpZXM=
  generated-password: Z2VuZXJhdGVk
  keyring.json: eyJkZWZhdWx0Ijp7Imhhc2giOiJlMGNiODAwYTVjY2RhNGNiMWIyYWQ3OTkwZGUwODJhYWExZTQwZTc3MTg5OGMwYmNiMjhmY2IyM2MyNjFlNDIyIiwib2xkIjpbXX19
  operator-password: b3BlcmF0b3I=
  password: Z2VuZXJhdGVk
  replication-password: cmVwbGljYXRpb24=
  server.crt: c2VydmVyIGNlcnRpZmljYXRl
  server.key: c2VydmVyIGtleQ==
  settings.json: eyJjbG9zZWRCdXMiOnRydWUsImNvbmZpZyI6e30sImZlbmNlTXMiOjIwMDAsImZvbGxvd2luZyI6ZmFsc2UsImhhbmdNcyI6NjAwMDAsImxpdmVSZXZpc2lvbiI6ImVkNTFhOTQwNGQxZjNhNTQtY2xvc2VkIiwibG9ncyI6eyJjbHVzdGVySWQiOiIiLCJlbnYiOiIiLCJuYW1lc3BhY2UiOiJ0ZWFtIiwicmVzb3VyY2UiOiJzaG9wIiwicmVzb3VyY2VVaWQiOiIwYTFiMmMzZC11aWQifSwicGFzc3dvcmRIYXNoZXMiOlsiZTBjYjgwMGE1Y2NkYTRjYjFiMmFkNzk5MGRlMDgyYWFhMWU0MGU3NzE4OThjMGJjYjI4ZmNiMjNjMjYxZTQyMiJdLCJwb2RzIjpbInNob3AtcmVkaXMtMC0wIiwic2hvcC1yZWRpcy0xLTAiLCJzaG9wLXJlZGlzLTItMCJdLCJyZXN0b3JpbmciOmZhbHNlLCJyZXZpc2lvbiI6ImE5OGYzNmUzMDRlZmVkZDkiLCJzZW50aW5lbCI6bnVsbCwic2hhcmRzIjozLCJ0bHMiOnsiYXV0aG9yaXRpZXMiOiJhdXRob3JpdGllc2FnZW50IGNlcnRpZmljYXRlIiwiY2VydGlmaWNhdGUiOiJzZXJ2ZXIgY2VydGlmaWNhdGUiLCJrZXkiOiJzZXJ2ZXIga2V5IiwicGxhaW50ZXh0IjpmYWxzZSwicmVwbGljYXRpb24iOnRydWUsInJlcXVpcmVDbGllbnRDZXJ0aWZpY2F0ZSI6ZmFsc2V9LCJ1c2VycyI6W119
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
    targetPort: 6380
  - appProtocol: tcp
    name: redis-tls
    port: 6380
    protocol: TCP
    targetPort: 6380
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
    targetPort: 6380
  - appProtocol: tcp
    name: redis-tls
    port: 6380
    protocol: TCP
    targetPort: 6380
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
    targetPort: 6380
  - appProtocol: tcp
    name: redis-tls
    port: 6380
    protocol: TCP
    targetPort: 6380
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
    targetPort: 6380
  - appProtocol: tcp
    name: redis-tls
    port: 6380
    protocol: TCP
    targetPort: 6380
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
    name: redis-tls
    port: 6380
    protocol: TCP
    targetPort: 6380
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
    targetPort: 6380
  - appProtocol: tcp
    name: redis-tls
    port: 6380
    protocol: TCP
    targetPort: 6380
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
    cache.larder.dev/applied-spec: '{"engine":"valkey","networkPolicy":{},"replicas":1,"shards":3,"storage":{"size":"1Gi","whenDeleted":"Retain"},"tls":{"allowPlaintext":false,"requireClientCertificate":false},"updatePolicy":"WithNextRestart"}'
    cache.larder.dev/runtime: '{"agentImage":"larder:1","engineImage":"docker.io/valkey/valkey:9.1","revision":"a98f36e304efedd9","version":"9.1","versionChosen":true}'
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
  replicas: 1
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
        cache.larder.dev/revision: a98f36e304efedd9
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: larder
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
          value: 'true'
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
  updateStrategy:
    type: OnDelete
  volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      labels:
        app.kubernetes.io/component: cache
        app.kubernetes.io/managed-by: larder
        app.kubernetes.io/name: rediscluster
        cache.larder.dev/kind: RedisCluster
        cache.larder.dev/name: shop
      name: data
    spec:
      accessModes:
      - ReadWriteOnce
      resources:
        requests:
          storage: 1Gi
      volumeMode: Filesystem
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  annotations:
    cache.larder.dev/applied-spec: '{"engine":"valkey","networkPolicy":{},"replicas":1,"shards":3,"storage":{"size":"1Gi","whenDeleted":"Retain"},"tls":{"allowPlaintext":false,"requireClientCertificate":false},"updatePolicy":"WithNextRestart"}'
    cache.larder.dev/runtime: '{"agentImage":"larder:1","engineImage":"docker.io/valkey/valkey:9.1","revision":"a98f36e304efedd9","version":"9.1","versionChosen":true}'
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
  replicas: 1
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
        cache.larder.dev/revision: a98f36e304efedd9
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: larder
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
          value: 'true'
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
  updateStrategy:
    type: OnDelete
  volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      labels:
        app.kubernetes.io/component: cache
        app.kubernetes.io/managed-by: larder
        app.kubernetes.io/name: rediscluster
        cache.larder.dev/kind: RedisCluster
        cache.larder.dev/name: shop
      name: data
    spec:
      accessModes:
      - ReadWriteOnce
      resources:
        requests:
          storage: 1Gi
      volumeMode: Filesystem
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  annotations:
    cache.larder.dev/applied-spec: '{"engine":"valkey","networkPolicy":{},"replicas":1,"shards":3,"storage":{"size":"1Gi","whenDeleted":"Retain"},"tls":{"allowPlaintext":false,"requireClientCertificate":false},"updatePolicy":"WithNextRestart"}'
    cache.larder.dev/runtime: '{"agentImage":"larder:1","engineImage":"docker.io/valkey/valkey:9.1","revision":"a98f36e304efedd9","version":"9.1","versionChosen":true}'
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
  replicas: 1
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
        cache.larder.dev/revision: a98f36e304efedd9
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: larder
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
          value: 'true'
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
  updateStrategy:
    type: OnDelete
  volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      labels:
        app.kubernetes.io/component: cache
        app.kubernetes.io/managed-by: larder
        app.kubernetes.io/name: rediscluster
        cache.larder.dev/kind: RedisCluster
        cache.larder.dev/name: shop
      name: data
    spec:
      accessModes:
      - ReadWriteOnce
      resources:
        requests:
          storage: 1Gi
      volumeMode: Filesystem
