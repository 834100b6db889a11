//! The reports of a healthy cluster.

use larder_protocol::shards::{ClusterNode, ClusterView, Freshness, NodeReport};

/// Each node knows all the others, and each replica is in sync.
pub fn healthy(peers: &[ClusterNode]) -> Vec<NodeReport> {
    let node = |me: &ClusterNode| NodeReport {
        view: ClusterView {
            placeholder: None,
            other_shards: None,
            unmet: Vec::new(),
            lacks_a_port: false,
            me: me.clone(),
            peers: peers.iter().filter(|it| it.id != me.id).cloned().collect(),
            open_slots: Vec::new(),
        },
        serving: true,
        cluster_ok: true,
        data: Freshness::Fresh,
        linked: me.follows.is_some(),
        ..NodeReport::default()
    };
    peers.iter().map(node).collect()
}
