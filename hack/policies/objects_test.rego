package main

# The complaints about a set of manifests.
denials(manifests) := found if {
	files := [{"path": "test.yaml", "contents": manifest} | some manifest in manifests]
	found := deny with input as files
}

# Checks that there is exactly one.
denied(manifests, text) if {
	found := denials(manifests)
	count(found) == 1
	some message in found
	contains(message, text)
}

good_container := {
	"name": "cache",
	"image": "valkey:9.1",
	"securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
}

good_spec := {
	"securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
	"containers": [good_container],
}

named(kind, name, fields) := object.union({"kind": kind, "metadata": {"name": name}}, fields)

pod_with(spec) := named("Pod", "p", {"spec": object.union(good_spec, spec)})

container_with(fields) := pod_with({"containers": [object.union(good_container, fields)]})

csv_with(install) := named("ClusterServiceVersion", "v1", {"spec": {"install": {"spec": install}}})

bad_template := {"spec": container_with({"image": "valkey"}).spec}

test_a_good_pod_passes if denials([pod_with({})]) == set()

test_workloads_are_looked_into[kind] if {
	some kind in ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"]
	denied([named(kind, "w", {"spec": {"template": bad_template}})], sprintf("%s/w, container cache", [kind]))
}

test_a_cron_job_is_looked_into if {
	denied([named("CronJob", "w", {"spec": {"jobTemplate": {"spec": {"template": bad_template}}}})], "CronJob/w")
}

test_a_cluster_service_version_is_looked_into if {
	csv := csv_with({"deployments": [{"name": "larder", "spec": {"template": bad_template}}]})
	denied([csv], "ClusterServiceVersion/v1, deployment larder, container cache")
}

test_a_list_is_looked_into if denied([{"kind": "List", "items": [named("Pod", "p", bad_template)]}], "Pod/p")

test_every_sort_of_container_is_looked_at[list] if {
	some list in ["containers", "initContainers", "ephemeralContainers"]
	denied([pod_with({list: bad_template.spec.containers})], "container cache")
}
