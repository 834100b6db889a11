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
    - ipBlock:
        cidr: 192.0.2.0/24
    ports:
    - port: 6379
      protocol: TCP
    - port: 6380
      protocol: TCP
    - port: 26379
      protocol: TCP
    - port: 26380
      protocol: TCP
    - port: 6382
      protocol: TCP
    - port: 26382
      protocol: TCP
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
  minAvailable: 1
  selector:
    matchLabels:
      cache.larder.dev/kind: RedisCluster
      cache.larder.dev/name: shop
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
  - shop-redis
  resources:
  - leases
  verbs:
  - get
  - patch
- apiGroups:
  - ''
  resourceNames:
  - shop-redis
  resources:
  - services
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
  sentinel-host: c2hvcC1yZWRpcy1zZW50aW5lbC50ZWFtLnN2Yw==
  sentinel-master: bXltYXN0ZXI=
  sentinel-port: MjYzODA=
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
  settings.json: eyJjb25maWciOnt9LCJleHRlcm5hbCI6eyJlbnRyeSI6bnVsbCwicGxhaW50ZXh0IjpmYWxzZSwicG9kcyI6e319LCJmZW5jZU1zIjoyMDAwLCJmb2xsb3dpbmciOmZhbHNlLCJoYW5nTXMiOjYwMDAwLCJsaXZlUmV2aXNpb24iOiI0NjAzYjE5MTU0NzZiZGEyLWV4dGVybmFsIiwibG9ncyI6eyJjbHVzdGVySWQiOiIiLCJlbnYiOiIiLCJuYW1lc3BhY2UiOiJ0ZWFtIiwicmVzb3VyY2UiOiJzaG9wIiwicmVzb3VyY2VVaWQiOiIwYTFiMmMzZC11aWQifSwicGFzc3dvcmRIYXNoZXMiOlsiZTBjYjgwMGE1Y2NkYTRjYjFiMmFkNzk5MGRlMDgyYWFhMWU0MGU3NzE4OThjMGJjYjI4ZmNiMjNjMjYxZTQyMiJdLCJwb2RzIjpbInNob3AtcmVkaXMtMCIsInNob3AtcmVkaXMtMSJdLCJyZXN0b3JpbmciOmZhbHNlLCJyZXZpc2lvbiI6IjFkMGYwMWYxYjZiZDlhODgiLCJzZW50aW5lbCI6eyJhbGxvd0Fub255bW91cyI6ZmFsc2UsIm1hc3Rlck5hbWUiOiJteW1hc3RlciJ9LCJzaGFyZHMiOm51bGwsInRscyI6eyJhdXRob3JpdGllcyI6ImF1dGhvcml0aWVzYWdlbnQgY2VydGlmaWNhdGUiLCJjZXJ0aWZpY2F0ZSI6InNlcnZlciBjZXJ0aWZpY2F0ZSIsImtleSI6InNlcnZlciBrZXkiLCJwbGFpbnRleHQiOmZhbHNlLCJyZXBsaWNhdGlvbiI6dHJ1ZSwicmVxdWlyZUNsaWVudENlcnRpZmljYXRlIjpmYWxzZX0sInVzZXJzIjpbXX0=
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
  publishNotReadyAddresses: true
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    example.com/name: lb-shop-redis-external
    external-dns.alpha.kubernetes.io/hostname: shop-redis-external.cache.example.com
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-external
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  externalTrafficPolicy: Local
  loadBalancerClass: example.com/internal
  loadBalancerSourceRanges:
  - 192.0.2.0/24
  ports:
  - appProtocol: tcp
    name: redis
    port: 6379
    protocol: TCP
    targetPort: 6382
  publishNotReadyAddresses: true
  type: LoadBalancer
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    example.com/name: lb-shop-redis-external-0
    external-dns.alpha.kubernetes.io/hostname: shop-redis-external-0.cache.example.com
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-external-0
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  externalTrafficPolicy: Local
  loadBalancerClass: example.com/internal
  loadBalancerSourceRanges:
  - 192.0.2.0/24
  ports:
  - appProtocol: tcp
    name: redis
    port: 6379
    protocol: TCP
    targetPort: 6382
  - appProtocol: tcp
    name: sentinel
    port: 26379
    protocol: TCP
    targetPort: 26382
  publishNotReadyAddresses: true
  selector:
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
    statefulset.kubernetes.io/pod-name: shop-redis-0
  type: LoadBalancer
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    example.com/name: lb-shop-redis-external-1
    external-dns.alpha.kubernetes.io/hostname: shop-redis-external-1.cache.example.com
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-external-1
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: RedisCluster
    name: shop
    uid: 0a1b2c3d-uid
spec:
  externalTrafficPolicy: Local
  loadBalancerClass: example.com/internal
  loadBalancerSourceRanges:
  - 192.0.2.0/24
  ports:
  - appProtocol: tcp
    name: redis
    port: 6379
    protocol: TCP
    targetPort: 6382
  - appProtocol: tcp
    name: sentinel
    port: 26379
    protocol: TCP
    targetPort: 26382
  publishNotReadyAddresses: true
  selector:
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
    statefulset.kubernetes.io/pod-name: shop-redis-1
  type: LoadBalancer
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
    name: sentinel-tls
    port: 26380
    protocol: TCP
    targetPort: 26380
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
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: rediscluster
    cache.larder.dev/kind: RedisCluster
    cache.larder.dev/name: shop
  name: shop-redis-sentinel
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
    name: sentinel
    port: 26379
    protocol: TCP
    targetPort: 26380
  - appProtocol: tcp
    name: sentinel-tls
    port: 26380
    protocol: TCP
    targetPort: 26380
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
    cache.larder.dev/applied-spec: '{"engine":"valkey","external":{"allowAnonymous":false,"allowPlaintext":false,"annotations":{"example.com/name":"lb-{service}"},"externalTrafficPolicy":"Local","hostname":"{service}.cache.example.com","loadBalancerClass":"example.com/internal","loadBalancerSourceRanges":["192.0.2.0/24"],"type":"LoadBalancer"},"networkPolicy":{"clients":[{"ipBlock":{"cidr":"192.0.2.0/24"}}]},"replicas":2,"sentinel":{"allowAnonymous":false,"masterName":"mymaster"},"tls":{"allowPlaintext":false,"requireClientCertificate":false},"updatePolicy":"WithNextRestart"}'
    cache.larder.dev/runtime: '{"agentImage":"larder:1","engineImage":"docker.io/valkey/valkey:9.1","revision":"1d0f01f1b6bd9a88","version":"9.1","versionChosen":true}'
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
  podManagementPolicy: Parallel
  replicas: 2
  selector:
    matchLabels:
      cache.larder.dev/kind: RedisCluster
      cache.larder.dev/name: shop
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
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  cache.larder.dev/kind: RedisCluster
                  cache.larder.dev/name: shop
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
        - containerPort: 26379
          name: sentinel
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
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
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
