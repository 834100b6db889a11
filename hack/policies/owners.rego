# No object owns itself, directly or through others: the garbage collector would never find it ownerless.
package main

deny contains sprintf("owners: %s: its owner references lead back to it", [title(resource)]) if {
	some resource in objects
	identity(resource) in graph.reachable(owners, owners[identity(resource)])
}

owners[identity(resource)] := owners_of(resource) if some resource in objects

owners_of(resource) := {identity(owner) |
	some reference in resource.metadata.ownerReferences
	some owner in objects
	refers_to(reference, owner)
	namespace(owner) in {namespace(resource), ""}
}

refers_to(reference, owner) if {
	reference.kind == owner.kind
	reference.name == owner.metadata.name

	# An object has a UID only once it is in a cluster.
	count({side.uid | some side in [reference, owner.metadata]}) <= 1
}

namespace(resource) := object.get(resource, ["metadata", "namespace"], "")

# A digest of the whole, since a set may have two manifests of one name.
identity(resource) := crypto.sha256(json.marshal(resource))
