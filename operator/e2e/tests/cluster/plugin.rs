//! `kubectl larder`.

use larder_e2e::{RedisCluster, World};
use larder_lab::Run;
use serde_json::json;

#[test]
fn each_request_returns_when_it_has_been_carried_out() {
    let world = World::shared();
    let cache = RedisCluster::ready(&world, "shop", json!({"replicas": 2}));
    let larder = |arguments: &[&str]| {
        std::process::Command::new("kubectl").arg("larder").args(arguments).args(["-n", &world.namespace]).read()
    };
    let refusal = |arguments: &[&str]| larder(arguments).unwrap_err().to_string();
    let (replica, before) = (cache.replicas().remove(0), cache.incarnations());

    assert!(larder(&["switchover", "shop", "--to", &replica]).unwrap().contains("Done: a handover"));
    assert_eq!(cache.primary(), replica);
    assert!(refusal(&["switchover", "absent", "--to", &replica]).contains("\"absent\" not found"));
    assert!(refusal(&["promote", "shop", "--to", &replica]).contains("add --force"));
    assert!(refusal(&["promote", "shop", "--to", "nobody", "--force"]).contains("has no pod"));

    larder(&["pause", "shop"]).unwrap();
    assert!(refusal(&["restart", "shop", "--timeout-seconds=2"]).contains("the request still stands"));
    assert_eq!(cache.incarnations(), before);
    larder(&["resume", "shop"]).unwrap();
    larder(&["restart", "shop"]).unwrap();
    assert!(cache.incarnations().iter().all(|(pod, now)| before[pod] != *now));
    cache.check_ready().unwrap();
}
