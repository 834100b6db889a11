{{- /* Written by `cargo xtask generate`. Change the Rust source instead. */}}
{{- if .Values.crds.install }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    {{- include "larder.injectCA" . | nindent 4 }}
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: larder
  name: memcacheds.cache.larder.dev
spec:
  conversion: {{- include "larder.conversion" . | nindent 4 }}
  group: cache.larder.dev
  names:
    categories:
    - larder
    kind: Memcached
    plural: memcacheds
    singular: memcached
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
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
        description: Independent Memcached servers with stable addresses. Clients spread their keys over them.
        properties:
          spec:
            default: {}
            description: The desired state. Every field is optional.
            properties:
              auth:
                description: |-
                  If set, clients need a password. Memcached then speaks only its text protocol, and not every client can log in
                  with that. Adding or removing it, or changing the password, restarts the pods.
                nullable: true
                properties:
                  passwordSecretRef:
                    description: The Secret, in the same namespace, that holds the password of the user `default`. If absent, Larder generates one.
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
                description: Memcached's settings. Changing them restarts the pods one at a time.
                nullable: true
                properties:
                  extendedOptions:
                    description: Options for Memcached's `--extended`, such as `modern` or `idle_timeout=600`.
                    items:
                      maxLength: 1024
                      pattern: ^[a-z][a-z0-9_]*(=[-.:_a-zA-Z0-9/]+)?$
                      type: string
                    maxItems: 64
                    type: array
                  extstore:
                    description: If set, the values that do not fit in memory go to a file. It does not survive a restart.
                    nullable: true
                    properties:
                      size:
                        description: The size of each pod's file, which must be at least 512Mi.
                        maxLength: 32
                        minimum: 0.0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                      storageClassName:
                        description: If set, the file is on a volume of this class, which is deleted with the pod. If absent, it is in an emptyDir.
                        maxLength: 253
                        nullable: true
                        type: string
                    required:
                    - size
                    type: object
                  maxConnections:
                    description: The maximum number of connections to each pod. The default is 1024.
                    format: int32
                    maximum: 1000000.0
                    minimum: 64.0
                    nullable: true
                    type: integer
                  maxItemSize:
                    description: |-
                      The maximum size of an item, which is rounded up to a multiple of 512Ki. It can be up to 1Gi, and up to half of
                      the memory for items. The default is 1Mi.
                    maxLength: 32
                    minimum: 0.0
                    nullable: true
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                  memory:
                    description: The memory for items, which is Memcached's `-m`. If absent, Larder derives it from the memory limit.
                    maxLength: 32
                    minimum: 0.0
                    nullable: true
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                  threads:
                    description: The number of worker threads. The default is 4.
                    format: int32
                    maximum: 256.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  verbosity:
                    description: 'How much Memcached logs: 1 is `-v`, and 3 is `-vvv`. From 2 on, the log has the keys of all commands.'
                    format: int32
                    maximum: 3.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
                x-kubernetes-validations:
                - fieldPath: .maxItemSize
                  message: must be between 1Ki and 1Gi; use a unit such as Mi, because m means a thousandth of a byte
                  rule: '!has(self.maxItemSize) || (quantity(string(self.maxItemSize)).compareTo(quantity(''1Ki'')) >= 0 && quantity(string(self.maxItemSize)).compareTo(quantity(''1Gi'')) <= 0)'
              image:
                description: An image to run instead of the official one. It overrides `version`, and must have `memcached` on its PATH.
                maxLength: 1024
                nullable: true
                pattern: ^[!-~]+$
                type: string
              minReadySeconds:
                description: |-
                  How long a restarted pod must have been ready before a rollout restarts the next. It gives clients time to use
                  that pod again. If absent, it is 130.
                format: int32
                maximum: 86400.0
                minimum: 0.0
                nullable: true
                type: integer
              networkPolicy:
                description: |-
                  The clients that a NetworkPolicy admits. If absent, it admits the pods of this namespace, unless clients need a
                  password or a certificate.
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
                  merge by name, and `null` removes a field. Memcached's container is named `cache`.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              replicas:
                default: 3
                description: The number of pods.
                format: int32
                maximum: 256.0
                minimum: 0.0
                type: integer
              resources:
                description: |-
                  The resources of the `cache` container. Larder derives the memory for items from the memory limit, or from the
                  request if there is no limit. If absent, the memory request and limit are both 512Mi.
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
              tls:
                description: |-
                  If set, clients use TLS on port 11212. Adding or removing it, or changing `allowPlaintext` or
                  `requireClientCertificate`, restarts the pods.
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
              version:
                description: |-
                  Memcached's version, which is the tag of its official image. Put it in quotes in YAML. If absent, the cache gets
                  the operator's default version when it is created, and keeps it.
                maxLength: 64
                nullable: true
                pattern: ^[0-9]+(\.[0-9]+){0,2}(-[A-Za-z0-9._-]+)?$
                type: string
            type: object
          status:
            description: The observed state.
            nullable: true
            properties:
              appliedSpec:
                description: The last valid spec, as JSON. While the current spec is invalid, Larder manages the cache according to this one.
                nullable: true
                type: string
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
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
              pods:
                description: The names of the pods.
                items:
                  type: string
                type: array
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
            type: object
        title: Memcached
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
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .spec.size
      name: Size
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Memcached servers, with the fields of the Operator SDK's sample. `v1` has more fields.
        properties:
          spec:
            default: {}
            description: The desired state. Fields that exist only in `v1` are kept in the annotation `cache.larder.dev/v1-fields`.
            properties:
              containerPort:
                default: 11211
                description: Memcached's port. It must be 11211, and exists because some versions of the sample set it.
                enum:
                - 11211
                format: int32
                type: integer
              size:
                default: 3
                description: The number of pods. In `v1`, this is `replicas`.
                format: int32
                maximum: 256.0
                minimum: 0.0
                type: integer
              v1Fields:
                description: |-
                  The fields that exist only in `v1`. Larder sets this instead of the annotation if the annotations would be too
                  large.
                nullable: true
                type: string
            type: object
          status:
            description: The observed state.
            nullable: true
            properties:
              appliedSpec:
                description: The last valid spec, as JSON. While the current spec is invalid, Larder manages the cache according to this one.
                nullable: true
                type: string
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
              nodes:
                description: The names of the pods. In `v1`, this is `pods`.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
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
            type: object
        title: Memcached
        type: object
        x-kubernetes-validations:
        - message: 'metadata.name must start with a letter, have no dot, and have at most 42 characters: Services and pods are named after it'
          rule: self.metadata.name.size() <= 42 && self.metadata.name.matches('^[a-z][a-z0-9-]*$')
        - message: v1alpha1 cannot be written while conversion is off; try again, or use v1
          rule: has(oldSelf.spec) && has(oldSelf.spec.containerPort)
    served: {{ .Values.webhook.enabled }}
    storage: false
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.size
        statusReplicasPath: .status.replicas
      status: {}
{{- end }}
