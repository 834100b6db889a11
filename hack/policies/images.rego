# An image names a version, so that a pod that restarts runs what it ran before.
package main

deny contains sprintf("images: %s: %q has the tag latest", [found.where, found.image]) if {
	some found in images
	regex.match(`:latest(@|$)`, found.image)
}

deny contains sprintf("images: %s: %q has neither a tag nor a digest", [found.where, found.image]) if {
	some found in images

	# A colon before a slash is a registry's port.
	not regex.match(`:[^/:]+$`, found.image)
}

images contains {"where": found.where, "image": object.get(found.container, "image", "")} if some found in containers

# The images that an operator gives to the pods that it creates.
images contains {"where": sprintf("%s, variable %s", [found.where, variable.name]), "image": variable.value} if {
	some found in containers
	some variable in found.container.env
	regex.match(`^RELATED_IMAGE_|_IMAGE$`, variable.name)
}

images contains {"where": sprintf("%s, relatedImages", [title(resource)]), "image": related.image} if {
	some resource in objects
	resource.kind == "ClusterServiceVersion"
	some related in resource.spec.relatedImages
}
