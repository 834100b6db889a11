addressType: IPv4
apiVersion: discovery.k8s.io/v1
endpoints:
- addresses:
  - 10.96.0.9
  conditions:
    ready: true
  hostname: shop-memcached-0
- addresses:
  - 10.96.0.9
  conditions:
    ready: true
  hostname: shop-memcached-1
- addresses:
  - 10.96.0.9
  conditions:
    ready: true
  hostname: shop-memcached-2
kind: EndpointSlice
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: memcached
    cache.larder.dev/kind: Memcached
    cache.larder.dev/name: shop
    endpointslice.kubernetes.io/managed-by: cache.larder.dev
    kubernetes.io/service-name: shop-memcached
  name: shop-memcached-absent
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: Memcached
    name: shop
    uid: 0a1b2c3d-uid
ports:
- name: memcached
  port: 11211
  protocol: TCP
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: memcached
    cache.larder.dev/kind: Memcached
    cache.larder.dev/name: shop
  name: shop-memcached
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: Memcached
    name: shop
    uid: 0a1b2c3d-uid
spec:
  ingress:
  - from:
    - podSelector: {}
    ports:
    - port: 11211
      protocol: TCP
    - port: 11212
      protocol: TCP
  - ports:
    - port: 9121
      protocol: TCP
  podSelector:
    matchLabels:
      cache.larder.dev/kind: Memcached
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
    app.kubernetes.io/name: memcached
    cache.larder.dev/kind: Memcached
    cache.larder.dev/name: shop
  name: shop-memcached
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: Memcached
    name: shop
    uid: 0a1b2c3d-uid
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      cache.larder.dev/kind: Memcached
      cache.larder.dev/name: shop
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
data:
  servers: c2hvcC1tZW1jYWNoZWQtMC5zaG9wLW1lbWNhY2hlZC50ZWFtLnN2YzoxMTIxMSxzaG9wLW1lbWNhY2hlZC0xLnNob3AtbWVtY2FjaGVkLnRlYW0uc3ZjOjExMjExLHNob3AtbWVtY2FjaGVkLTIuc2hvcC1tZW1jYWNoZWQudGVhbS5zdmM6MTEyMTE=
  type: bWVtY2FjaGVk
kind: Secret
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: memcached
    cache.larder.dev/kind: Memcached
    cache.larder.dev/name: shop
  name: shop-memcached
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: Memcached
    name: shop
    uid: 0a1b2c3d-uid
type: servicebinding.io/memcached
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: memcached
    cache.larder.dev/kind: Memcached
    cache.larder.dev/name: shop
  name: shop-memcached
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: Memcached
    name: shop
    uid: 0a1b2c3d-uid
spec:
  clusterIP: None
  ports:
  - appProtocol: tcp
    name: memcached
    port: 11211
    protocol: TCP
    targetPort: 11211
  - appProtocol: http
    name: probes
    port: 9121
    protocol: TCP
    targetPort: 9121
  publishNotReadyAddresses: true
  selector:
    cache.larder.dev/kind: Memcached
    cache.larder.dev/name: shop
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: memcached
    cache.larder.dev/kind: Memcached
    cache.larder.dev/name: shop
  name: shop-memcached-absent
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: Memcached
    name: shop
    uid: 0a1b2c3d-uid
spec:
  ports:
  - appProtocol: tcp
    name: memcached
    port: 11211
    protocol: TCP
    targetPort: 11211
  - appProtocol: tcp
    name: memcached-tls
    port: 11212
    protocol: TCP
    targetPort: 11212
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  annotations:
    cache.larder.dev/applied-spec: '{"replicas":3,"updatePolicy":"WithNextRestart"}'
    cache.larder.dev/runtime: '{"agentImage":"larder:1","engineImage":"docker.io/library/memcached:1.6","revision":"4e5f1649d60b16fa","version":"1.6","versionChosen":true}'
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: memcached
    cache.larder.dev/kind: Memcached
    cache.larder.dev/name: shop
  name: shop-memcached
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: Memcached
    name: shop
    uid: 0a1b2c3d-uid
spec:
  podManagementPolicy: Parallel
  replicas: 3
  selector:
    matchLabels:
      cache.larder.dev/kind: Memcached
      cache.larder.dev/name: shop
  serviceName: shop-memcached
  template:
    metadata:
      annotations:
        cache.larder.dev/revision: 4e5f1649d60b16fa
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: larder
        kubectl.kubernetes.io/default-container: cache
      labels:
        app.kubernetes.io/component: cache
        app.kubernetes.io/instance: shop
        app.kubernetes.io/managed-by: larder
        app.kubernetes.io/name: memcached
        cache.larder.dev/kind: Memcached
        cache.larder.dev/name: shop
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  cache.larder.dev/kind: Memcached
                  cache.larder.dev/name: shop
              topologyKey: kubernetes.io/hostname
            weight: 100
      automountServiceAccountToken: false
      containers:
      - command:
        - /larder/larder-agent
        - memcached
        env:
        - name: LARDER_POD_UID
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.uid
        - name: LARDER_ENVIRONMENT
          value: ''
        - name: LARDER_CLUSTER_ID
          value: ''
        - name: LARDER_MEMORY
          valueFrom:
            resourceFieldRef:
              divisor: '1'
              resource: limits.memory
        image: docker.io/library/memcached:1.6
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: probes
          periodSeconds: 10
          timeoutSeconds: 5
        name: cache
        ports:
        - containerPort: 9121
          name: probes
          protocol: TCP
        - containerPort: 11211
          name: memcached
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
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            cache.larder.dev/kind: Memcached
            cache.larder.dev/name: shop
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - emptyDir: {}
        name: larder
  updateStrategy:
    type: OnDelete
