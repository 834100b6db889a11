//! Where the pods of a cache with shards run by default.

use std::collections::BTreeSet;

use larder_e2e::{ShardedCluster, TestEnv};
use serde_json::json;

/// Each node of a lab is a zone of its own. No other test may run, since a node that is cut off takes no pods.
#[test]
#[ignore = "slow"]
fn each_shard_is_spread_over_the_zones_by_a_selector_that_every_kubernetes_keeps() {
    let env = TestEnv::exclusive();
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 3, "replicas": 3}));
    for shard in 0..3 {
        let pods = cache.pods_of(shard);
        assert_eq!(BTreeSet::from_iter(pods.iter().map(|pod| env.node_of(pod))), [1, 2, 3].into(), "shard {shard}");
        let zones = env.get("pod", &pods[0])["spec"]["topologySpreadConstraints"][0].take();
        assert_eq!(zones["labelSelector"]["matchLabels"]["cache.larder.dev/shard"], shard.to_string(), "{zones}");
    }
}
