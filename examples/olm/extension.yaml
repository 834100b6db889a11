# Written by `cargo xtask generate`. Change the Rust source instead.
# Installs Larder through OLM v1, and keeps it at the head of the stable channel. Put in your catalog's address.
apiVersion: v1
kind: Namespace
metadata:
  name: larder-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: larder-installer
  namespace: larder-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: larder-installer
rules:
- apiGroups:
  - olm.operatorframework.io
  resourceNames:
  - larder
  resources:
  - clusterextensions/finalizers
  verbs:
  - update
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - create
  - list
  - watch
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - redisclusters.cache.larder.dev
  - redisbackups.cache.larder.dev
  - memcacheds.cache.larder.dev
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - update
  - patch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  - clusterrolebindings
  verbs:
  - create
  - list
  - watch
  - get
  - update
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - get
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - validatingwebhookconfigurations
  verbs:
  - create
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - validate.cache.larder.dev
  resources:
  - validatingwebhookconfigurations
  verbs:
  - get
  - update
  - patch
  - delete
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - list
  - watch
- apiGroups:
  - cert-manager.io
  resources:
  - issuers
  - certificates
  verbs:
  - list
  - watch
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
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
  - create
  - update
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: larder-installer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: larder-installer
subjects:
- kind: ServiceAccount
  name: larder-installer
  namespace: larder-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: larder-installer
  namespace: larder-system
rules:
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - create
- apiGroups:
  - apps
  resourceNames:
  - larder
  resources:
  - deployments
  verbs:
  - get
  - update
  - patch
  - delete
- apiGroups:
  - cert-manager.io
  resources:
  - issuers
  - certificates
  verbs:
  - create
  - get
  - update
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: larder-installer
  namespace: larder-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: larder-installer
subjects:
- kind: ServiceAccount
  name: larder-installer
  namespace: larder-system
---
apiVersion: olm.operatorframework.io/v1
kind: ClusterCatalog
metadata:
  name: larder
spec:
  source:
    image:
      pollIntervalMinutes: 30
      ref: registry.example.com/team/larder-catalog:current
    type: Image
---
apiVersion: olm.operatorframework.io/v1
kind: ClusterExtension
metadata:
  name: larder
spec:
  namespace: larder-system
  serviceAccount:
    name: larder-installer
  source:
    catalog:
      channels:
      - stable
      packageName: larder
      selector:
        matchLabels:
          olm.operatorframework.io/metadata.name: larder
    sourceType: Catalog
