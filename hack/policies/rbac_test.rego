package main

good_rule := {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}

test_named_rights_pass if denials([named("Role", "r", {"rules": [good_rule]})]) == set()

test_a_wildcard_is_denied[kind][field] if {
	some kind in ["Role", "ClusterRole"]
	some field in ["apiGroups", "resources", "resourceNames", "nonResourceURLs", "verbs"]
	denied([named(kind, "r", {"rules": [good_rule, object.union(good_rule, {field: ["a", "*"]})]})], field)
}

test_a_partial_wildcard_is_denied if denied([named("Role", "r", {"rules": [{"resources": ["*/scale"]}]})], "*/scale")

test_the_permissions_of_a_cluster_service_version_are_checked[scope] if {
	some scope in ["permissions", "clusterPermissions"]
	denials([csv_with({scope: [{"rules": [good_rule]}]})]) == set()
	denied([csv_with({scope: [{"rules": [{"verbs": ["*"]}]}]})], scope)
}

test_binding_cluster_admin_is_denied if {
	denials([named("RoleBinding", "b", {"roleRef": {"kind": "ClusterRole", "name": "larder"}})]) == set()
	denied([named("RoleBinding", "b", {"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}})], "cluster-admin")
}
