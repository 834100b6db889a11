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

fn every_layout() -> impl Iterator<Item = Layout> {
    const PAIRS: [[&str; 2]; 6] = [["a", "b"], ["a", "c"], ["b", "a"], ["b", "c"], ["c", "a"], ["c", "b"]];
    (0..216).map(|number| [number % 6, number / 6 % 6, number / 36].map(|pair| PAIRS[pair]))
}

#[test]
fn the_first_primaries_need_no_handover() {
    for (layout, has_zones) in every_layout().flat_map(|layout| [(layout, false), (layout, true)]) {
        let place = |host| Location { zone: has_zones.then_some(host), host };
        let picks = first_primaries(&layout.map(|hosts| hosts.map(place).to_vec()));
        let chosen = BTreeSet::from_iter(layout.iter().zip(picks).map(|(hosts, pick)| &hosts[pick]));
        assert_eq!(chosen, BTreeSet::from_iter(layout.as_flattened()), "{layout:?}");
    }
}

#[test]
fn each_primary_gets_a_node_of_its_own_wherever_that_is_possible() {
    for start in every_layout() {
        let mut layout = start;
        for _ in 0..3 {
            next_handover(layout).0.into_iter().for_each(|shard| layout[shard].reverse());
        }
        let nodes = BTreeSet::from_iter(start.as_flattened());
        assert_eq!(next_handover(layout), (None, nodes.len() < 3), "{start:?} became {layout:?}");
    }
}

#[test]
fn the_first_primaries_are_spread_over_the_zones_and_then_over_the_nodes() {
    let chosen_hosts = |layout: &[[&'static str; 2]]| {
        // A node's first letter is its zone.
        let place = |host: &'static str| Location { zone: Some(&host[..1]), host };
        let picks = first_primaries(&Vec::from_iter(layout.iter().map(|hosts| hosts.map(place).to_vec())));
        BTreeSet::from_iter(layout.iter().zip(picks).map(|(hosts, pick)| hosts[pick]))
    };
    assert_eq!(chosen_hosts(&[["a1", "a2"], ["a1", "a2"], ["a2", "a3"]]), ["a1", "a2", "a3"].into());
    assert!(chosen_hosts(&[["a1", "a2"], ["a3", "b1"]]).contains("b1"));
    assert_eq!(chosen_hosts(&[["a1", "b1"], ["b1", "c1"], ["a1", "b1"], ["c1", "d1"]]).len(), 4);
}
