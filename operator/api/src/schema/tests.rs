use serde_json::{Value, json};

use super::{apply_defaults, check};

fn redis_spec() -> Value {
    json!(crate::crds()[0].spec.versions[0].schema)["openAPIV3Schema"]["properties"]["spec"].take()
}

fn findings(spec: Value) -> Vec<String> {
    check(&redis_spec(), &spec, "spec").iter().map(ToString::to_string).collect()
}

#[test]
fn a_valid_spec_has_no_findings() {
    let spec = json!({
        "replicas": null, "version": null, "storage": {"size": 1073741824}, "config": {"hz": 10, "save": ""},
        "resources": {"limits": {"memory": "1Gi", "cpu": null}}, "podTemplate": {"spec": {"anything": [{"a": 1}]}},
    });
    assert_eq!(findings(spec), [""; 0]);
}

#[test]
fn each_fault_has_its_path_cause_and_fix() {
    let many: serde_json::Map<_, _> = (0..257).map(|index| (index.to_string(), json!(1))).collect();
    let user = json!({"name": "a", "passwordSecretRef": {"name": "a"}, "rules": "+get"});
    for (spec, expected) in [
        (json!({"users": [user, user]}), "spec.users: has two entries with the name \"a\"; remove or rename one"),
        (json!({"replicas": "3"}), "spec.replicas: must be an integer, but is a string; remove the quotes"),
        (json!({"version": 9.1}), "spec.version: must be a string, but is the number 9.1; put it in quotes"),
        (json!({"replicas": 0}), "spec.replicas: 0 is below the minimum of 1; raise it"),
        (json!({"replicas": 33}), "spec.replicas: 33 is above the maximum of 32; lower it"),
        (json!({"engine": "Redis"}), "spec.engine: \"Redis\" is not one of valkey, redis; did you mean redis?"),
        (json!({"storage": {"size": null}}), "spec.storage.size: is required; add it"),
        (json!({"storage": {"size": 0.5}}), "spec.storage.size: must be an integer or a string"),
        (
            json!({"resources": {"limits": {"memory": "1gb"}}}),
            "spec.resources.limits[memory]: \"1gb\" is not a quantity",
        ),
        (json!({"version": "v9"}), "spec.version: \"v9\" has an invalid format"),
        (json!({"image": "é".repeat(1025)}), "spec.image: has 1025 characters, but the maximum is 1024"),
        (json!({"config": many}), "spec.config: has 257 entries, but the maximum is 256"),
        (json!({"replica": 3}), "spec.replica: is not a known field; did you mean replicas?"),
        (json!({"limits": {}}), "spec.limits: is not a known field; move it to spec.resources.limits"),
        (json!({"auth": {"replicas": 3}}), "spec.auth.replicas: is not a known field; move it to spec.replicas"),
        (json!({"failover": {"x": null}}), "spec.failover.x: is not a known field; remove it, or use one of fence"),
    ] {
        let found = findings(spec);
        assert!(found.len() == 1 && found[0].starts_with(expected), "{found:?} instead of {expected}");
    }
}

#[test]
fn defaults_fill_gaps_and_replace_nulls_but_leave_free_form_values_alone() {
    let mut spec = json!({"replicas": null, "sentinel": {}, "config": {"hz": null}, "podTemplate": {"spec": null}});
    apply_defaults(&redis_spec(), &mut spec);
    assert_eq!((&spec["replicas"], &spec["sentinel"]["masterName"]), (&json!(3), &json!("mymaster")));
    assert_eq!((&spec["config"], &spec["podTemplate"]), (&json!({}), &json!({"spec": null})));
    assert_eq!(spec.get("storage"), None);
}

/// The checker would silently skip a keyword or a pattern that it does not understand.
#[test]
fn the_crds_use_only_what_is_understood_here() {
    const UNDERSTOOD: &str = "additionalProperties default description enum exclusiveMaximum exclusiveMinimum format \
        items maximum maxItems maxLength maxProperties minimum minItems minLength minProperties nullable pattern \
        properties required title type x-kubernetes-int-or-string x-kubernetes-preserve-unknown-fields \
        x-kubernetes-list-map-keys x-kubernetes-list-type x-kubernetes-validations";
    fn visit(schema: &Value) {
        for (keyword, value) in schema.as_object().unwrap() {
            assert!(UNDERSTOOD.split(' ').any(|known| known == keyword), "{keyword} is not checked");
            match keyword.as_str() {
                "pattern" => drop(regex_lite::Regex::new(value.as_str().unwrap()).unwrap()),
                "x-kubernetes-list-type" => assert_eq!(value, "map"),
                "properties" => value.as_object().unwrap().values().for_each(visit),
                "items" | "additionalProperties" => visit(value),
                _ => {}
            }
        }
    }
    for version in crate::crds().iter().flat_map(|crd| &crd.spec.versions) {
        visit(&json!(version.schema)["openAPIV3Schema"]["properties"]["spec"]);
    }
}
