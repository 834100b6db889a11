package main

owned(name, owner_names) := {"kind": "Secret", "metadata": {
	"name": name,
	"namespace": "one",
	"uid": name,
	"ownerReferences": [{"kind": "Secret", "name": owner, "uid": owner} | some owner in owner_names],
}}

test_a_diamond_passes if {
	denials([owned("a", []), owned("b", ["a"]), owned("c", ["a"]), owned("d", ["b", "c"])]) == set()
}

test_an_owner_outside_the_set_passes if denials([owned("a", ["b"])]) == set()

test_owning_oneself_is_denied if denied([owned("a", ["a"])], "owners: Secret/a")

test_the_members_of_a_cycle_are_denied_and_no_other if {
	found := denials([owned("a", ["c"]), owned("b", ["a"]), owned("c", ["b"]), owned("d", ["a"])])
	{split(message, ": ")[1] | some message in found} == {"Secret/a", "Secret/b", "Secret/c"}
}

test_a_namesake_closes_no_cycle[difference] if {
	some difference, fields in {
		"kind": {"kind": "ConfigMap"},
		"namespace": {"metadata": {"namespace": "two"}},
		"uid": {"metadata": {"uid": "newer"}},
	}
	denials([owned("a", ["b"]), object.union(owned("b", ["a"]), fields)]) == set()
}

test_a_cycle_is_found_without[field] if {
	some field in ["uid", "namespace"]
	cycle := [json.remove(member, [["metadata", field]]) | some member in [owned("a", ["b"]), owned("b", ["a"])]]
	count(denials(cycle)) == 2
}
