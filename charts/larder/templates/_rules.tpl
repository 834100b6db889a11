{{/* Written by `cargo xtask generate`. Change the Rust source instead. */}}

{{- define "larder.rules.caches" -}}
# Watch the caches.
- apiGroups: ["cache.larder.dev"]
  resources: [redisclusters, memcacheds]
  verbs: [get, list, watch]
# Set the final backup's finalizer, and rewrite a v1alpha1 Memcached as v1. No spec is changed.
- apiGroups: ["cache.larder.dev"]
  resources: [redisclusters, memcacheds]
  verbs: [patch]
# Create scheduled backups, and delete old ones.
- apiGroups: ["cache.larder.dev"]
  resources: [redisbackups]
  verbs: [get, list, watch, create, patch, delete]
# Write the status, and set blockOwnerDeletion on children.
- apiGroups: ["cache.larder.dev"]
  resources: [redisclusters/status, memcacheds/status, redisbackups/status, redisclusters/finalizers, memcacheds/finalizers, redisbackups/finalizers]
  verbs: [update]
# Manage StatefulSets. One is deleted and recreated, keeping its pods, when its storage changes.
- apiGroups: ["apps"]
  resources: [statefulsets]
  verbs: [get, list, watch, create, patch, update, delete]
# Manage Services, and delete the Sentinel Service when it is turned off.
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch, create, patch, update, delete]
# Manage each cache's Secrets and ServiceAccount, and read users' passwords and certificates.
- apiGroups: [""]
  resources: [secrets, serviceaccounts]
  verbs: [get, list, watch, create, patch, update]
# Delete a removed user's connection Secret, and change children's owners, for which the API server requires delete.
- apiGroups: [""]
  resources: [secrets, serviceaccounts]
  verbs: [delete]
# Restart pods in a safe order, and attach them to a recreated StatefulSet.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch, delete]
# Run a pod that deletes a backup's files when its RedisCluster no longer exists.
- apiGroups: [""]
  resources: [pods]
  verbs: [create]
# Expand volumes, set their owner and labels, and delete them for a restore that a user has confirmed.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, watch, patch, delete]
# Record Events, and read those that say why a pod cannot start.
- apiGroups: [""]
  resources: [events]
  verbs: [list, create]
# Manage the Lease that records each RedisCluster's primary, and the one that holds children for a last backup.
- apiGroups: ["coordination.k8s.io"]
  resources: [leases]
  verbs: [get, list, watch, create, patch, update, delete]
# Give a RedisCluster's pods access to their Lease and their write Service. Holding them for a last backup needs delete.
- apiGroups: ["rbac.authorization.k8s.io"]
  resources: [roles, rolebindings]
  verbs: [get, list, watch, create, patch, update, delete]
# Keep the DNS names of removed and restarting pods, which some clients go on using.
- apiGroups: ["discovery.k8s.io"]
  resources: [endpointslices]
  verbs: [get, list, watch, create, patch, update, delete]
# OpenShift requires this to point such a name at a Service.
- apiGroups: ["discovery.k8s.io"]
  resources: [endpointslices/restricted]
  verbs: [create]
# Manage NetworkPolicies, and delete one when it is turned off.
- apiGroups: ["networking.k8s.io"]
  resources: [networkpolicies]
  verbs: [get, list, watch, create, patch, update, delete]
# Manage disruption budgets, and delete that of a removed shard.
- apiGroups: ["policy"]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, update, delete]
{{- end }}

{{- define "larder.rules.own" -}}
# Leader election, and lending namespaces to a canary.
- apiGroups: ["coordination.k8s.io"]
  resources: [leases]
  verbs: [get, list, watch, create, update]
{{- end }}

{{- define "larder.rules.certificate" -}}
# Create the Secret for the webhooks' certificate. RBAC cannot limit create to one name.
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
# Read and renew the webhooks' certificate.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [larder-webhook-ca]
  verbs: [get, list, watch, update]
{{- end }}

{{- define "larder.rules.trust" -}}
# Give the API server the CA of the validating webhook.
- apiGroups: ["admissionregistration.k8s.io"]
  resources: [validatingwebhookconfigurations]
  resourceNames: [larder]
  verbs: [get, list, watch, patch]
# Give the API server the CA of the conversion webhook.
- apiGroups: ["apiextensions.k8s.io"]
  resources: [customresourcedefinitions]
  resourceNames: [memcacheds.cache.larder.dev]
  verbs: [get, list, watch, patch]
{{- end }}

{{- define "larder.rules.routing" -}}
# Keep two admission policies: a cache pod may only point its write Service at itself, and no CRD is deleted by accident.
- apiGroups: ["admissionregistration.k8s.io"]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  resourceNames: [larder-routing, larder-crds]
  verbs: [get, list, watch, create, patch]
{{- end }}

{{- define "larder.rules.nodes" -}}
# See which nodes are cordoned, so that a lone pod can hand over before it is evicted, and their zones, to spread primaries.
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
# See which namespaces are labelled for a canary.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list]
{{- end }}

{{- define "larder.rules.migration" -}}
# Find out whether Memcacheds may be stored in an older API version.
- apiGroups: ["apiextensions.k8s.io"]
  resources: [customresourcedefinitions]
  resourceNames: [memcacheds.cache.larder.dev]
  verbs: [get, list, watch]
# Record that all Memcacheds are stored in the current API version.
- apiGroups: ["apiextensions.k8s.io"]
  resources: [customresourcedefinitions/status]
  resourceNames: [memcacheds.cache.larder.dev]
  verbs: [patch]
{{- end }}
