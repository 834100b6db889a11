# The specs whose children are recorded in children/. Every resource is called shop, in the namespace team.
default:
  kind: RedisCluster
  spec: {}
single-redis:
  kind: RedisCluster
  spec: {engine: redis, version: "7.0", replicas: 1, updatePolicy: Automatic}
custom-image-on-openshift:
  kind: RedisCluster
  openshift: true
  restart: "2026-01-01"
  spec: {image: "mirror.example/valkey@sha256:00ff", replicas: 2}
storage:
  kind: RedisCluster
  spec:
    storage: {size: 5Gi, storageClassName: fast, whenDeleted: Delete}
    resources: {limits: {memory: 2Gi, cpu: "1.5"}, requests: {cpu: 250m}}
numeric-quantities:
  kind: RedisCluster
  spec:
    storage: {size: 1073741824}
    resources: {limits: {memory: 536870912, cpu: 2}}
settings-and-users:
  kind: RedisCluster
  spec:
    resources: {}
    config: {maxmemory-policy: allkeys-lru, Databases: 4, appendonly: true, io-threads: 2, notify-keyspace-events: "$(X)"}
    auth: {passwordSecretRef: {name: main}, overlapSeconds: 30}
    users:
      - {name: reader, passwordSecretRef: {name: other, key: password}, rules: "~* +@read"}
    failover: {fenceSeconds: 5, hangSeconds: 120}
exposed:
  kind: RedisCluster
  spec:
    service:
      type: LoadBalancer
      annotations: {example.com/internal: "true"}
      labels: {team: shop, app.kubernetes.io/name: mine}
    sentinel: {masterName: shop, allowAnonymous: true}
    networkPolicy:
      clients:
        - podSelector: {matchLabels: {app: web}}
          namespaceSelector: {}
        - podSelector:
            matchExpressions: [{key: tier, operator: In, values: [a, b]}, {key: canary, operator: DoesNotExist}]
        - ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}
        - ipBlock: {cidr: 192.0.2.0/24}
tls:
  kind: RedisCluster
  spec: {tls: {requireClientCertificate: true}, sentinel: {}, networkPolicy: {}}
tls-and-plaintext:
  kind: RedisCluster
  spec: {tls: {secretName: mine, allowPlaintext: true}, service: {type: NodePort}}
pod-template:
  kind: RedisCluster
  spec:
    podTemplate:
      metadata:
        labels: {team: shop, cache.larder.dev/name: other}
        annotations: {cache.larder.dev/revision: mine, example.com/note: text}
      spec:
        terminationGracePeriodSeconds: 90
        affinity: null
        fieldOfALaterKubernetes: {enabled: true}
        tolerations: [{key: dedicated, operator: Exists}]
        topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]
        volumes: [{name: extra, emptyDir: {}}]
        initContainers: [{name: agent, imagePullPolicy: Always}]
        containers:
          - {name: sidecar, image: "busybox:1"}
          - name: cache
            env: [{name: TZ, value: UTC}, {name: LARDER_GRACE_SECONDS, value: "1"}]
            livenessProbe: {$patch: delete}
            volumeMounts: [{name: extra, mountPath: /extra}]
default-grace-period:
  kind: RedisCluster
  spec: {podTemplate: {spec: {terminationGracePeriodSeconds: null}}}
restore:
  kind: RedisCluster
  spec: {restore: {store: {url: "s3://bucket/folder"}}, backup: {store: {url: "s3://bucket"}}}
follow:
  kind: RedisCluster
  spec: {follow: {host: old.example.com}}
shards:
  kind: RedisCluster
  spec: {shards: 3, replicas: 2}
shards-with-storage-and-tls:
  kind: RedisCluster
  spec: {shards: 3, replicas: 1, storage: {size: 1Gi}, tls: {}, networkPolicy: {}}
memcached:
  kind: Memcached
  spec: {}
memcached-with-settings:
  kind: Memcached
  openshift: true
  restart: again
  spec:
    replicas: 1
    version: "1.6.38"
    config: {threads: 8, maxConnections: 4096, maxItemSize: 2Mi}
    resources: {requests: {memory: 1Gi}}
    networkPolicy: {clients: [{namespaceSelector: {matchLabels: {team: shop}}}]}
memcached-with-tls:
  kind: Memcached
  spec:
    tls: {requireClientCertificate: true}
    podTemplate: {spec: {containers: [{name: cache, resources: {limits: {memory: null}}}]}}
external:
  kind: RedisCluster
  spec:
    replicas: 2
    tls: {}
    sentinel: {}
    networkPolicy: {clients: [{ipBlock: {cidr: 192.0.2.0/24}}]}
    external:
      type: LoadBalancer
      hostname: "{service}.cache.example.com"
      annotations: {example.com/name: "lb-{service}"}
      loadBalancerSourceRanges: [192.0.2.0/24]
      loadBalancerClass: example.com/internal
      externalTrafficPolicy: Local
