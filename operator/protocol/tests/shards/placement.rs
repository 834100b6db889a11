//! Three shards of two pods on three nodes, in every arrangement.

use std::collections::BTreeSet;

use larder_protocol::shards::*;

use crate::fixtures::healthy;

/// For each shard, the node of its primary and that of its replica.
type Layout = [[&'static str; 2]; 3];

/// The shard that is to hand over next, and whether a node is crowded.
fn next_handover(layout: Layout) -> (Option<usize>, bool) {
    let peer = |pod: usize| ClusterNode {
        id: pod.to_string(),
        follows: (pod % 2 == 1).then(|| (pod - 1).to_string()),
        slots: ["0-99", "", "100-199", "", "200-16383", ""][pod].parse().unwrap(),
        reachable: true,
        ..ClusterNode::default()
    };
    let nodes = healthy(&Vec::from_iter((0..6).map(peer)));
    let member = |pod: usize| ShardPod {
        name: pod.to_string(),
        address: None,
        host: Some(layout[pod / 2][pod % 2]),
        leaving: false,
        presence: Presence::Reporting(&nodes[pod]),
    };
    let shard =
        |index: usize| Shard { index: index as u32, lease: None, pods: vec![member(index * 2), member(index * 2 + 1)] };
    let cluster = ShardedCluster::new((0..3).map(shard).collect(), 3);
    (cluster.spreading_handover().map(|(shard, _)| shard.index as usize), cluster.crowded_host().is_some())
}

#[test]
fn each_primary_gets_a_node_of_its_own_wherever_that_is_possible() {
    const PAIRS: [[&str; 2]; 6] = [["a", "b"], ["a", "c"], ["b", "a"], ["b", "c"], ["c", "a"], ["c", "b"]];
    for start in (0..216).map(|number| [number % 6, number / 6 % 6, number / 36].map(|pair| PAIRS[pair])) {
        let mut layout = start;
        for _ in 0..3 {
            next_handover(layout).0.into_iter().for_each(|shard| layout[shard].reverse());
        }
        let nodes = BTreeSet::from_iter(start.as_flattened());
        assert_eq!(next_handover(layout), (None, nodes.len() < 3), "{start:?} became {layout:?}");
    }
}
