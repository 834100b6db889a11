//! Memcached survives a round trip through either version.

use larder_api::memcached::convert::{V1, V1_FIELDS, V1ALPHA1, convert};
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::select,
};
use serde_json::{Value, json};

/// An object in which each field may be absent.
fn some_of(fields: Vec<(&'static str, BoxedStrategy<Value>)>) -> BoxedStrategy<Value> {
    let fields: Vec<_> =
        fields.into_iter().map(|(name, value)| option::of(value.prop_map(move |value| (name, value)))).collect();
    fields.prop_map(|fields| fields.into_iter().flatten().collect()).boxed()
}

fn json<T: serde::Serialize>(values: impl Strategy<Value = T> + 'static) -> BoxedStrategy<Value> {
    values.prop_map(|value| json!(value)).boxed()
}

fn anything() -> BoxedStrategy<Value> {
    let number = any::<f64>().prop_filter("JSON has only finite numbers", |number| number.is_finite());
    let leaf =
        prop_oneof![Just(Value::Null), json(any::<bool>()), json(any::<i64>()), json(number), json("(?s).{0,8}")];
    let branch = |inner: BoxedStrategy<Value>| {
        prop_oneof![json(vec(inner.clone(), 0..3)), json(btree_map(".{0,5}", inner, 0..3))]
    };
    leaf.prop_recursive(3, 16, 3, branch).boxed()
}

fn amounts() -> BoxedStrategy<Value> {
    json(btree_map("[a-z]{1,6}", prop_oneof![json(0..1i64 << 40), json("[1-9][0-9]{0,3}(m|Mi|Gi)")], 0..3))
}

fn metadata(annotation_names: &'static [&'static str]) -> BoxedStrategy<Value> {
    // The long one leaves Larder's own annotation a few bytes, or none.
    let value =
        prop_oneof![8 => "(?s).{0,20}", 1 => (0..200usize).prop_map(|room| "x".repeat(256 * 1024 - 200 - room))];
    let annotations = btree_map(select(annotation_names), value, 1..3);
    some_of(vec![("name", json("[a-z]{1,8}")), ("annotations", json(annotations))])
}

fn status(pods: &'static str) -> BoxedStrategy<Value> {
    some_of(vec![(pods, json(vec("[a-z0-9-]{1,9}", 0..4))), ("phase", json("[A-Za-z]{5}")), ("replicas", json(0..9))])
}

fn v1() -> impl Strategy<Value = Value> {
    let spec = some_of(vec![
        ("replicas", json(0..=256)),
        ("version", json(option::of("1\\.[0-9]"))),
        ("image", json("[!-~]{1,20}")),
        ("resources", some_of(vec![("limits", amounts()), ("requests", amounts())])),
        ("config", some_of(vec![("threads", json(1..=256)), ("maxItemSize", json("[1-9]Mi"))])),
        ("podTemplate", some_of(vec![("metadata", anything()), ("spec", anything())])),
        ("updatePolicy", json(select(&["Automatic", "WithNextRestart"][..]))),
    ]);
    (metadata(&["note", V1_FIELDS]), spec, status("pods")).prop_map(|(metadata, spec, status)| {
        json!({"apiVersion": V1, "kind": "Memcached", "metadata": metadata, "spec": spec, "status": status})
    })
}

fn v1alpha1() -> impl Strategy<Value = Value> {
    (metadata(&["note", "other"]), 0..=256, status("nodes")).prop_map(|(metadata, size, status)| {
        let spec = json!({"size": size, "containerPort": 11211});
        json!({"apiVersion": V1ALPHA1, "kind": "Memcached", "metadata": metadata, "spec": spec, "status": status})
    })
}

fn annotation_bytes(object: &Value) -> usize {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.map(|(key, value)| key.len() + value.as_str().unwrap().len()).sum()
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn v1_loses_nothing(object in v1()) {
        let old = convert(object.clone(), V1ALPHA1).unwrap();
        prop_assert_eq!(&old["spec"]["size"], &object["spec"]["replicas"]);
        prop_assert_eq!(&old["status"]["nodes"], &object["status"]["pods"]);
        prop_assert!(annotation_bytes(&old) <= annotation_bytes(&object).max(256 * 1024));
        prop_assert_eq!(convert(old, V1).unwrap(), object);
    }

    #[test]
    fn v1alpha1_loses_nothing(object in v1alpha1()) {
        prop_assert_eq!(convert(convert(object.clone(), V1).unwrap(), V1ALPHA1).unwrap(), object);
    }

    #[test]
    fn a_change_in_v1alpha1_changes_only_its_field(mut object in v1(), size in 0..=256) {
        let mut old = convert(object.clone(), V1ALPHA1).unwrap();
        (old["spec"]["size"], object["spec"]["replicas"]) = (json!(size), json!(size));
        prop_assert_eq!(convert(old, V1).unwrap(), object);
    }

    #[test]
    fn no_input_makes_it_panic(metadata in anything(), spec in anything(), status in anything(), from in select(&[V1, V1ALPHA1][..])) {
        let object = json!({"apiVersion": from, "metadata": metadata, "spec": spec, "status": status});
        let to = if from == V1 { V1ALPHA1 } else { V1 };
        prop_assert!(convert(object, to).ok().is_none_or(|converted| converted["apiVersion"] == to));
    }
}

#[test]
fn a_damaged_annotation_is_refused_by_name() {
    for text in ["{", r#"{"spek": {}}"#, r#"{"spec": {"version": 1}}"#] {
        let object =
            json!({"apiVersion": V1ALPHA1, "metadata": {"annotations": {V1_FIELDS: text}}, "spec": {"size": 1}});
        assert!(convert(object, V1).unwrap_err().starts_with("metadata.annotations[cache.larder.dev/v1-fields]: "));
    }
}
