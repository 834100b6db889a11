use k8s_openapi::api::core::v1::{Secret, Service};
use larder_api::status::Condition;
use serde::Deserialize;
use serde_json::{Value, json};

use super::model::Model;
use crate::{kubernetes::SecretData, rediscluster::snapshot::ExternalService};

fn spec(kind: &str, more: Value) -> Value {
    let mut spec = json!({"replicas": 2, "tls": {}});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    spec["external"]["type"] = kind.into();
    spec
}

/// Creates the planned Services, and gives each one node ports and a load balancer.
fn provision(model: &mut Model) {
    for (number, child) in (0..).zip(model.plan().resources.unwrap().shared.external_services) {
        let ExternalService { ports, source_ranges, .. } = Service::deserialize(child.body()).unwrap().into();
        let ports = (0..).zip(ports).map(|(place, (port, _))| (port, Some(30000 + number * 10 + place))).collect();
        let ingress = Some(format!("lb{number}"));
        model.snapshot.external_services.insert(child.key.name, ExternalService { ingress, ports, source_ranges });
    }
    model.converge();
}

fn access(model: &Model) -> String {
    let condition = model.snapshot.previous.common.condition(Condition::EXTERNAL_ACCESS).unwrap();
    format!("{} {}: {}", condition.status, condition.reason, condition.message)
}

fn secret(model: &Model, key: &str) -> Option<String> {
    let child = model.plan().resources.unwrap().shared.connection_secret;
    SecretData::from(Secret::deserialize(child.body()).unwrap()).text(key)
}

#[test]
fn a_cache_is_ready_while_its_load_balancers_are_not() {
    let more = json!({"sentinel": {}, "external": {"hostname": "{service}.Example.com"}});
    let mut model = Model::running(spec("LoadBalancer", more));
    assert!(model.snapshot.previous.common.is_true(Condition::READY));
    assert_eq!(access(&model), "False AddressPending: Service shop-redis-external has no outside address yet");
    assert_eq!(secret(&model, "external-uri"), None);

    provision(&mut model);
    assert_eq!(access(&model), "True Reachable: outside clients connect to shop-redis-external.example.com:6379");
    assert_eq!(
        secret(&model, "external-uri").unwrap(),
        "rediss://default:generated@shop-redis-external.example.com:6379"
    );
    let sentinels = "shop-redis-external-0.example.com:26379,shop-redis-external-1.example.com:26379";
    assert_eq!(secret(&model, "external-sentinels").unwrap(), sentinels);
}

#[test]
fn plaintext_waits_for_the_source_ranges_that_come_with_it() {
    let mut model = Model::running(spec("LoadBalancer", json!({})));
    provision(&mut model);
    let mut plaintext = |external| {
        model.edit(spec("LoadBalancer", json!({"external": external})));
        model.converge();
        let before = model.snapshot.external_settings().map(|it| it.plaintext);
        provision(&mut model);
        [before, model.snapshot.external_settings().map(|it| it.plaintext)]
    };
    assert_eq!(plaintext(json!({"loadBalancerSourceRanges": ["10.0.0.0/8"]})), [Some(false); 2]);
    assert_eq!(
        plaintext(json!({"loadBalancerSourceRanges": ["10.0.0.0/24"], "allowPlaintext": true})),
        [None, Some(true)]
    );
}

#[test]
fn no_slot_moves_to_a_pod_that_outside_clients_cannot_reach() {
    let mut model = Model::running(spec("LoadBalancer", json!({"shards": 1})));
    provision(&mut model);
    model.edit(spec("LoadBalancer", json!({"shards": 2})));
    assert_eq!(model.converge(), [""; 0]);
    assert_eq!(access(&model), "False AddressPending: Service shop-redis-external-1-0 has no outside address yet");
    provision(&mut model);
    assert!(model.snapshot.had_slots(1));
}

#[test]
fn a_node_port_is_announced_on_the_pods_own_node_and_keeps_its_address_while_the_pod_is_away() {
    let mut model = Model::running(spec("NodePort", json!({"sentinel": {}})));
    let addresses = |model: &mut Model| {
        model.reconcile();
        let external = model.snapshot.external_settings().unwrap();
        Vec::from_iter(external.entry.iter().chain(external.pods.values()).map(ToString::to_string))
    };
    model.pod("0").node_address = Some([10, 0, 0, 1].into());
    model.pod("1").node_address = Some([10, 0, 0, 2].into());
    provision(&mut model);
    assert_eq!(addresses(&mut model), ["10.0.0.1:30000", "10.0.0.1:30010", "10.0.0.2:30020"]);
    model.remove("0");
    assert_eq!(addresses(&mut model), ["10.0.0.2:30000", "10.0.0.1:30010", "10.0.0.2:30020"]);
}

#[test]
fn only_the_services_that_the_spec_no_longer_needs_are_deleted() {
    let mut model = Model::running(spec("LoadBalancer", json!({"sentinel": {}, "replicas": 3})));
    provision(&mut model);
    let mut deleted = |spec| {
        model.edit(spec);
        model.converge();
        let obsolete = model.plan().resources.unwrap().shared.obsolete.into_iter();
        Vec::from_iter(obsolete.filter_map(|(_, name)| name.strip_prefix("shop-redis-external").map(String::from)))
    };
    assert_eq!(deleted(spec("LoadBalancer", json!({"sentinel": {}}))), [""; 0]);
    assert_eq!(deleted(spec("LoadBalancer", json!({}))), ["-0", "-1", "-2"]);
    assert_eq!(deleted(json!({"replicas": 2, "tls": {}})), ["", "-0", "-1", "-2"]);
    assert_eq!(model.snapshot.previous.common.condition(Condition::EXTERNAL_ACCESS), None);
}
