use larder_protocol::record::POD_NAME_LABEL;
use serde_json::{Value, json};

use super::model::Model;
use crate::{agents::Connection, rediscluster::plan::PodServices};

fn planned(model: &Model) -> PodServices {
    model.plan().resources.unwrap().shared.pod_services
}

fn endpoints(model: &Model) -> Value {
    json!(planned(model).names.unwrap().body())["endpoints"].take()
}

#[test]
fn a_removed_pods_address_stays_and_leads_to_the_others_until_it_is_used_again() {
    let mut model = Model::running(json!({"shards": 3, "replicas": 2}));
    let before = endpoints(&model);
    assert_eq!(before.as_array().unwrap().len(), 6);
    let mut removed = |shards: u32, replicas: u32| {
        model.edit(json!({"shards": shards, "replicas": replicas}));
        model.converge();
        assert_eq!(endpoints(&model), before);
        let services = planned(&model).services.into_iter();
        let general = services.filter(|it| json!(it.body())["spec"]["selector"][POD_NAME_LABEL].is_null());
        Vec::from_iter(general.map(|it| it.key.name.replace("shop-redis-pod-", "")))
    };
    assert_eq!(removed(2, 2), ["2-0", "2-1"]);
    assert_eq!(removed(2, 1), ["0-1", "1-1", "2-0", "2-1"]);
    assert_eq!(removed(3, 1), ["0-1", "1-1", "2-1"]);
    assert_eq!(removed(3, 2), [""; 0]);
}

#[test]
fn a_name_leads_to_the_pod_if_its_service_was_refused() {
    let mut model = Model::running(json!({"shards": 1, "replicas": 1}));
    model.snapshot.pod_services.clear();
    let address = model.snapshot.pod("shop-redis-0-0").unwrap().address.unwrap();
    assert_eq!(endpoints(&model)[0]["addresses"], json!([address]));
}

#[test]
fn a_terminating_primary_leaves_its_service_only_when_its_agent_has_stopped() {
    let mut model = Model::running(json!({"shards": 1, "replicas": 2}));
    let withdrawn = |model: &Model| Vec::from_iter(planned(model).withdrawals.into_iter().map(|(pod, _)| pod));
    let pods = &mut model.snapshot.groups[0].workload.pods;
    pods.iter_mut().for_each(|pod| (pod.terminating, pod.has_serving_label) = (true, true));
    let primary = pods[0].uid.clone();
    assert_eq!(withdrawn(&model), ["shop-redis-0-1"]);
    model.snapshot.connections.insert(primary, Connection::Down);
    assert_eq!(withdrawn(&model), ["shop-redis-0-0", "shop-redis-0-1"]);
}
