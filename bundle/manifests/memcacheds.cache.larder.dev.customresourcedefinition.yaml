# Written by `cargo xtask generate`. Change the Rust source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  labels:
    app.kubernetes.io/name: larder
  name: memcacheds.cache.larder.dev
spec:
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
        description: Memcached servers with stable addresses, for clients to hash their keys over.
        properties:
          spec:
            default: {}
            description: What the cache should be. Every field is optional.
            properties:
              config:
                description: Settings of the server. A change restarts the pods, one at a time.
                nullable: true
                properties:
                  maxConnections:
                    description: The most connections to one pod. If absent, 1024.
                    format: int32
                    maximum: 1000000.0
                    minimum: 64.0
                    nullable: true
                    type: integer
                  maxItemSize:
                    description: |-
                      The largest item, up to 1Gi and to half of the memory for items. It is rounded up to a multiple of 512Ki.
                      If absent, 1Mi.
                    maxLength: 32
                    minimum: 0.0
                    nullable: true
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                  threads:
                    description: Worker threads. If absent, 4.
                    format: int32
                    maximum: 256.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
                x-kubernetes-validations:
                - fieldPath: .maxItemSize
                  message: must be between 1Ki and 1Gi; use a unit such as Mi, since m is a thousandth of a byte
                  rule: '!has(self.maxItemSize) || (quantity(string(self.maxItemSize)).compareTo(quantity(''1Ki'')) >= 0 && quantity(string(self.maxItemSize)).compareTo(quantity(''1Gi'')) <= 0)'
              image:
                description: An image to use instead of the stock one. It wins over `version`, and needs `memcached` on its PATH.
                maxLength: 1024
                nullable: true
                pattern: ^[!-~]+$
                type: string
              networkPolicy:
                description: If present, a NetworkPolicy admits only these clients.
                nullable: true
                properties:
                  clients:
                    description: Who is admitted, as in the `from` of a NetworkPolicy. If absent or empty, no client is.
                    items:
                      properties:
                        ipBlock:
                          description: Addresses outside the cluster.
                          nullable: true
                          properties:
                            cidr:
                              description: As in `192.0.2.0/24`.
                              maxLength: 43
                              pattern: ^[.:a-fA-F0-9]+/[0-9]+$
                              type: string
                            except:
                              description: Parts of it that are not admitted.
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          description: Namespaces. Without `podSelector`, all their pods.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Conditions on labels that must all hold.
                              items:
                                properties:
                                  key:
                                    description: The label's key.
                                    type: string
                                  operator:
                                    description: What must hold of it.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: For `In` and `NotIn`.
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
                              description: The labels that must all be there. With none, everything matches.
                              type: object
                          type: object
                        podSelector:
                          description: Pods of this namespace or, with `namespaceSelector`, of those.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Conditions on labels that must all hold.
                              items:
                                properties:
                                  key:
                                    description: The label's key.
                                    type: string
                                  operator:
                                    description: What must hold of it.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: For `In` and `NotIn`.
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
                              description: The labels that must all be there. With none, everything matches.
                              type: object
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: must have either selectors or an ipBlock
                        rule: has(self.ipBlock) != (has(self.podSelector) || has(self.namespaceSelector))
                    maxItems: 64
                    type: array
                type: object
              podTemplate:
                description: |-
                  Laid over the pods' template as `kubectl patch` would: containers, volumes and variables merge by name, and
                  `null` removes a field. The server's container is `cache`.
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
                  The resources of the `cache` container. The memory for items follows its memory limit or, without one, its
                  request. If absent, 512Mi of memory is both requested and the limit.
                nullable: true
                properties:
                  limits:
                    additionalProperties:
                      maxLength: 32
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: 'The most that the container may use, such as `memory: 1Gi`.'
                    maxProperties: 32
                    type: object
                  requests:
                    additionalProperties:
                      maxLength: 32
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: What is set aside for the container. A resource that has only a limit requests that limit.
                    maxProperties: 32
                    type: object
                type: object
                x-kubernetes-validations:
                - fieldPath: .limits.memory
                  message: must be at least 16Mi; use a unit such as Mi, since m is a thousandth of a byte
                  rule: '!has(self.limits) || !(''memory'' in self.limits) || quantity(string(self.limits[''memory''])).compareTo(quantity(''16Mi'')) >= 0'
              tls:
                description: If present, clients use TLS, on port 11212. Adding it, or changing one of its switches, restarts the pods.
                nullable: true
                properties:
                  allowPlaintext:
                    default: false
                    description: Go on serving the usual port without TLS, while the clients move.
                    type: boolean
                  dnsNames:
                    description: Further host names or addresses for a certificate from Larder's CA, such as a load balancer's.
                    items:
                      maxLength: 253
                      pattern: ^(\*\.)?[-.:a-zA-Z0-9]+$
                      type: string
                    maxItems: 32
                    type: array
                  requireClientCertificate:
                    default: false
                    description: Admit only clients with a certificate from a CA in `ca.crt`.
                    type: boolean
                  secretName:
                    description: |-
                      A Secret in the same namespace with `tls.crt`, `tls.key` and `ca.crt`, as cert-manager writes it. If absent,
                      Larder keeps a CA for this cache. A new certificate restarts nothing.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .dnsNames
                  message: is only for Larder's own CA; put the names into the certificate in secretName
                  rule: '!has(self.secretName) || !has(self.dnsNames) || size(self.dnsNames) == 0'
              updatePolicy:
                default: WithNextRestart
                description: |-
                  When pods take a newer operator's agent and engine image: with the next change that restarts them anyway, or
                  at once.
                enum:
                - WithNextRestart
                - Automatic
                type: string
              version:
                description: |-
                  Memcached's version, which is the tag of its stock image. Quote it in YAML. If absent, the operator chooses
                  one, once.
                maxLength: 64
                nullable: true
                pattern: ^[0-9]+(\.[0-9]+){0,2}(-[A-Za-z0-9._-]+)?$
                type: string
            type: object
          status:
            description: What the cache is now.
            nullable: true
            properties:
              appliedSpec:
                description: The last valid spec, as JSON. While the spec is invalid, the cache is kept as this one says.
                nullable: true
                type: string
              binding:
                description: The Secret that applications connect with, as the Service Binding convention has it.
                nullable: true
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                required:
                - name
                type: object
              certificate:
                description: The certificate that the pods have been given for TLS.
                nullable: true
                properties:
                  notAfter:
                    description: When it expires.
                    format: date-time
                    type: string
                  sha256:
                    description: Its fingerprint, in hex.
                    type: string
                required:
                - notAfter
                - sha256
                type: object
              conditions:
                description: Ready, Progressing, Degraded and, for a RedisCluster, FailoverReady.
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that was judged.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: The condition's name.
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
                description: True if a restart would give the pods another agent, or another build of their engine's version.
                type: boolean
              phase:
                description: |-
                  A summary of the conditions. Pending: no pod runs yet. Running: pods run, but not as the spec asks.
                  Synchronizing: a pod is loading or copying data. Failed: something needs a user's attention, and is retried.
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
                description: The pods that are loaded and in sync.
                format: int32
                type: integer
              replicas:
                default: 0
                description: The pods that exist.
                format: int32
                type: integer
              runtime:
                description: What the pods run. A new operator changes none of it.
                nullable: true
                properties:
                  agentImage:
                    description: The image that the agent is copied from.
                    type: string
                  engineImage:
                    description: The image of the `cache` container.
                    type: string
                  restart:
                    description: The value of the restart annotation that was last served.
                    nullable: true
                    type: string
                  revision:
                    description: A hash of the images and of the fields whose change restarts pods. Up-to-date pods have it in an annotation.
                    type: string
                  version:
                    description: The engine's version. Absent when the spec names an image.
                    nullable: true
                    type: string
                  versionChosen:
                    description: True if the operator chose the version, because the spec has none.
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
        description: Memcached servers, in the shape of the Operator SDK's sample. `v1` has more fields.
        properties:
          spec:
            default: {}
            description: What the cache should be. The fields that only `v1` has are in the annotation `cache.larder.dev/v1-fields`.
            properties:
              containerPort:
                default: 11211
                description: Memcached's port, which some editions of the sample name. It can only be 11211.
                enum:
                - 11211
                format: int32
                type: integer
              size:
                default: 3
                description: 'The number of pods: `replicas` in `v1`.'
                format: int32
                maximum: 256.0
                minimum: 0.0
                type: integer
              v1Fields:
                description: Set by Larder in place of the annotation, when that would not fit beside the others.
                nullable: true
                type: string
            type: object
          status:
            description: What the cache is now.
            nullable: true
            properties:
              appliedSpec:
                description: The last valid spec, as JSON. While the spec is invalid, the cache is kept as this one says.
                nullable: true
                type: string
              binding:
                description: The Secret that applications connect with, as the Service Binding convention has it.
                nullable: true
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                required:
                - name
                type: object
              certificate:
                description: The certificate that the pods have been given for TLS.
                nullable: true
                properties:
                  notAfter:
                    description: When it expires.
                    format: date-time
                    type: string
                  sha256:
                    description: Its fingerprint, in hex.
                    type: string
                required:
                - notAfter
                - sha256
                type: object
              conditions:
                description: Ready, Progressing, Degraded and, for a RedisCluster, FailoverReady.
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that was judged.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: The condition's name.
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
                description: 'The names of the pods: `pods` in `v1`.'
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              outdated:
                description: True if a restart would give the pods another agent, or another build of their engine's version.
                type: boolean
              phase:
                description: |-
                  A summary of the conditions. Pending: no pod runs yet. Running: pods run, but not as the spec asks.
                  Synchronizing: a pod is loading or copying data. Failed: something needs a user's attention, and is retried.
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
                description: The pods that are loaded and in sync.
                format: int32
                type: integer
              replicas:
                default: 0
                description: The pods that exist.
                format: int32
                type: integer
              runtime:
                description: What the pods run. A new operator changes none of it.
                nullable: true
                properties:
                  agentImage:
                    description: The image that the agent is copied from.
                    type: string
                  engineImage:
                    description: The image of the `cache` container.
                    type: string
                  restart:
                    description: The value of the restart annotation that was last served.
                    nullable: true
                    type: string
                  revision:
                    description: A hash of the images and of the fields whose change restarts pods. Up-to-date pods have it in an annotation.
                    type: string
                  version:
                    description: The engine's version. Absent when the spec names an image.
                    nullable: true
                    type: string
                  versionChosen:
                    description: True if the operator chose the version, because the spec has none.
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
    served: true
    storage: false
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.size
        statusReplicasPath: .status.replicas
      status: {}
