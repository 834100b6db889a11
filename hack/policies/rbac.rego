# Rights are spelled out: a wildcard also grants whatever is added to the cluster later.
package main

deny contains sprintf("rbac: %s: %s has the wildcard %q", [found.where, field, value]) if {
	some found in rules
	some field in ["apiGroups", "resources", "resourceNames", "nonResourceURLs", "verbs"]
	some value in found.rule[field]
	contains(value, "*")
}

deny contains sprintf("rbac: %s: cluster-admin is a wildcard for everything", [title(resource)]) if {
	some resource in objects
	resource.roleRef.kind == "ClusterRole"
	resource.roleRef.name == "cluster-admin"
}

rules contains {"where": title(resource), "rule": rule} if {
	some resource in objects
	resource.kind in {"Role", "ClusterRole"}
	some rule in resource.rules
}

rules contains {"where": sprintf("%s, %s", [title(resource), scope]), "rule": rule} if {
	some resource in objects
	resource.kind == "ClusterServiceVersion"
	some scope in ["permissions", "clusterPermissions"]
	some permission in resource.spec.install.spec[scope]
	some rule in permission.rules
}
