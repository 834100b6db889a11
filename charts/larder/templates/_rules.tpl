{{/* Written by `cargo xtask generate`. Change the Rust source instead. */}}

{{- define "larder.rules.caches" -}}
# The resources that it serves.
- apiGroups: ["cache.larder.dev"]
  resources: [redisclusters, memcacheds]
  verbs: [get, list, watch]
# A last backup's finalizer; and a Memcached written as v1alpha1 is restated in v1. No spec is changed.
- apiGroups: ["cache.larder.dev"]
  resources: [redisclusters, memcacheds]
  verbs: [patch]
# Backups, which a schedule makes and its retention removes.
- apiGroups: ["cache.larder.dev"]
  resources: [redisbackups]
  verbs: [get, list, watch, create, patch, delete]
# Their status, and owner references that hold up their deletion in the foreground.
- apiGroups: ["cache.larder.dev"]
  resources: [redisclusters/status, memcacheds/status, redisbackups/status, redisclusters/finalizers, memcacheds/finalizers, redisbackups/finalizers]
  verbs: [update]
# The pods' StatefulSet, which is replaced under its pods when the volume changes.
- apiGroups: ["apps"]
  resources: [statefulsets]
  verbs: [get, list, watch, create, patch, update, delete]
# The Services; the one for Sentinel can be turned off.
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch, create, patch, update, delete]
# Credentials, users' passwords and certificates, and the pods' identity.
- apiGroups: [""]
  resources: [secrets, serviceaccounts]
  verbs: [get, list, watch, create, patch, update]
# Rollouts restart pods in a safe order, and a StatefulSet that replaces a deleted one is given its pods.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch, delete]
# The files of a backup whose cluster is gone are removed by a pod of its own.
- apiGroups: [""]
  resources: [pods]
  verbs: [create]
# Volumes grow, and can be given an owner, for which the API server asks for the right to delete.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, watch, patch, delete]
# Its own Events, and those that say why a pod cannot start.
- apiGroups: [""]
  resources: [events]
  verbs: [list, create]
# Each cluster's record of its primary.
- apiGroups: ["coordination.k8s.io"]
  resources: [leases]
  verbs: [get, list, watch, create, patch, update]
# The pods' right to that Lease.
- apiGroups: ["rbac.authorization.k8s.io"]
  resources: [roles, rolebindings]
  verbs: [get, list, watch, create, patch, update]
# A cache's NetworkPolicy, which can be turned off.
- apiGroups: ["networking.k8s.io"]
  resources: [networkpolicies]
  verbs: [get, list, watch, create, patch, update, delete]
# Disruption budgets. A shard's goes with it.
- apiGroups: ["policy"]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, update, delete]
{{- end }}

{{- define "larder.rules.own" -}}
# Leader election.
- apiGroups: ["coordination.k8s.io"]
  resources: [leases]
  verbs: [get, create, update]
{{- end }}

{{- define "larder.rules.certificate" -}}
# A create cannot be limited to a name.
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
# The webhooks' certificate.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [larder-webhook-ca]
  verbs: [get, list, watch, update]
{{- end }}

{{- define "larder.rules.trust" -}}
# The CAs that the API server trusts for validation.
- apiGroups: ["admissionregistration.k8s.io"]
  resources: [validatingwebhookconfigurations]
  resourceNames: [larder]
  verbs: [get, list, watch, patch]
# And those for conversion.
- apiGroups: ["apiextensions.k8s.io"]
  resources: [customresourcedefinitions]
  resourceNames: [memcacheds.cache.larder.dev]
  verbs: [get, list, watch, patch]
{{- end }}

{{- define "larder.rules.migration" -}}
# Whether Memcacheds may be stored in an older version.
- apiGroups: ["apiextensions.k8s.io"]
  resources: [customresourcedefinitions]
  resourceNames: [memcacheds.cache.larder.dev]
  verbs: [get, list, watch]
# The record that none is any more.
- apiGroups: ["apiextensions.k8s.io"]
  resources: [customresourcedefinitions/status]
  resourceNames: [memcacheds.cache.larder.dev]
  verbs: [patch]
{{- end }}
