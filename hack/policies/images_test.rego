package main

test_a_tag_or_a_digest_passes[image] if {
	some image in ["valkey:9.1", "mirror:5000/valkey:9.1", "valkey@sha256:0a", "latest:1", "valkey:latest-but-one"]
	denials([container_with({"image": image})]) == set()
}

test_latest_is_denied[image] if {
	some image in ["valkey:latest", "mirror:5000/valkey:latest", "valkey:latest@sha256:0a"]
	denied([container_with({"image": image})], "has the tag latest")
}

test_no_tag_is_denied[image] if {
	some image in ["valkey", "mirror:5000/valkey", "valkey:", ""]
	denied([container_with({"image": image})], "neither a tag nor a digest")
}

test_an_image_in_a_variable_is_checked[name] if {
	some name in ["LARDER_AGENT_IMAGE", "RELATED_IMAGE_VALKEY"]
	denied([container_with({"env": [{"name": name, "value": "valkey:latest"}]})], name)
}

test_other_variables_pass if {
	denials([container_with({"env": [{"name": "LARDER_VALKEY_REPOSITORY", "value": "valkey"}]})]) == set()
}

test_related_images_are_checked if {
	denied([named("ClusterServiceVersion", "v1", {"spec": {"relatedImages": [{"image": "valkey"}]}})], "relatedImages")
}
