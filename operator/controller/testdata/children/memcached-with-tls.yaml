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
  ca.crt: YXV0aG9yaXRpZXM=
  servers: c2hvcC1tZW1jYWNoZWQtMC5zaG9wLW1lbWNhY2hlZC50ZWFtLnN2YzoxMTIxMixzaG9wLW1lbWNhY2hlZC0xLnNob3AtbWVtY2FjaGVkLnRlYW0uc3ZjOjExMjEyLHNob3AtbWVtY2FjaGVkLTIuc2hvcC1tZW1jYWNoZWQudGVhbS5zdmM6MTEyMTI=
  ssl: dHJ1ZQ==
  tls.crt: Y2xpZW50IGNlcnRpZmljYXRl
  tls.key: Y2xpZW50IGtleQ==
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
data:
  ca.crt: YXV0aG9yaXRpZXM=
  server.crt: c2VydmVyIGNlcnRpZmljYXRl
  server.key: c2VydmVyIGtleQ==
kind: Secret
metadata:
  labels:
    app.kubernetes.io/component: cache
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: larder
    app.kubernetes.io/name: memcached
    cache.larder.dev/kind: Memcached
    cache.larder.dev/name: shop
  name: shop-memcached-system
  namespace: team
  ownerReferences:
  - apiVersion: cache.larder.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: Memcached
    name: shop
    uid: 0a1b2c3d-uid
type: Opaque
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
  - appProtocol: tcp
    name: memcached-tls
    port: 11212
    protocol: TCP
    targetPort: 11212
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
    cache.larder.dev/applied-spec: '{"podTemplate":{"spec":{"containers":[{"name":"cache","resources":{"limits":{"memory":null}}}]}},"replicas":3,"tls":{"allowPlaintext":false,"requireClientCertificate":true},"updatePolicy":"WithNextRestart"}'
    cache.larder.dev/runtime: '{"agentImage":"larder:1","engineImage":"docker.io/library/memcached:1.6","revision":"0cc7611c34ae4207","version":"1.6","versionChosen":true}'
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
        cache.larder.dev/revision: 0cc7611c34ae4207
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
        - name: LARDER_TLS
          value: 'true'
        - name: LARDER_ALLOW_PLAINTEXT
          value: 'false'
        - name: LARDER_REQUIRE_CLIENT_CERTIFICATE
          value: 'true'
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
              resource: requests.memory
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
          limits: {}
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
      - name: larder-system
        secret:
          secretName: shop-memcached-system
  updateStrategy:
    type: OnDelete
