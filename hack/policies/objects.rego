# What the policies look at. They run under `conftest test --combine`, so `input` is a whole set of manifests.
package main

documents contains file.contents if some file in input

objects contains document if {
	some document in documents
	document.kind != "List"
}

objects contains item if {
	some document in documents
	document.kind == "List"
	some item in document.items
}

title(resource) := sprintf("%s/%s", [resource.kind, object.get(resource, ["metadata", "name"], "")])

# A pod, or a template of pods.
pods contains {"where": title(resource), "pod": pod} if {
	some resource in objects
	pod := pod_of(resource)
}

pods contains {"where": where, "pod": deployment.spec.template} if {
	some resource in objects
	resource.kind == "ClusterServiceVersion"
	some deployment in resource.spec.install.spec.deployments
	where := sprintf("%s, deployment %s", [title(resource), deployment.name])
}

pod_of(resource) := resource if resource.kind == "Pod"

pod_of(resource) := resource.spec.jobTemplate.spec.template if resource.kind == "CronJob"

# By shape, so that no kind of workload is overlooked.
pod_of(resource) := resource.spec.template if resource.spec.template.spec.containers

containers contains {"where": where, "container": container, "pod": found.pod} if {
	some found in pods
	some list in ["containers", "initContainers", "ephemeralContainers"]
	some container in found.pod.spec[list]
	where := sprintf("%s, container %s", [found.where, object.get(container, "name", "")])
}
