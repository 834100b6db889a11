//! Adding shards to a cluster that began without.

use larder_protocol::wire::AgentReport;
use serde_json::json;

use super::model::{Model, describe};

#[test]
fn a_conversion_waits_for_whatever_would_make_it_lose_data() {
    let changes: [(fn(&mut AgentReport), _); 2] =
        [(|it| it.version = 0, "too old"), (|it| it.health.other_databases = true, "outside database 0")];
    for (change, words) in changes {
        let mut model = Model::running(json!({}));
        model.edit_report("0", change);
        model.edit(json!({"shards": 1}));
        assert!(model.snapshot.spec.error.as_ref().is_some_and(|error| error.message.contains(words)), "{words}");
        assert!(model.reconcile().0.step.is_none() && !model.snapshot.settings().unwrap().converting);
    }
}

#[test]
fn a_pod_with_a_volume_restarts_in_cluster_mode_only_once_its_files_are_rewritten() {
    let mut model = Model::running(json!({"storage": {"size": "1Gi"}}));
    model.edit(json!({"storage": {"size": "1Gi"}, "shards": 1}));
    assert!(model.reconcile().0.step.is_none());
    model.edit_report("1", |report| report.health.convertible = true);
    let plan = model.plan();
    assert_eq!(plan.step.as_ref().map(describe).as_deref(), Some("restart 1"));

    let set = plan.resources.unwrap().statefulsets[0].desired.child(&model.snapshot.resource.owner).body().clone();
    let label = "cache.larder.dev/shard";
    assert_eq!(
        (&set["metadata"]["name"], &set["spec"]["selector"]["matchLabels"][label]),
        (&json!("shop-redis"), &json!(null))
    );
    assert_eq!(set["spec"]["template"]["metadata"]["labels"][label], "0");
}
