//! The commands that repair a cluster of two shards, with the pods `a` and `b`, and `c` and `d`.

use std::net::IpAddr;

use larder_protocol::{health::MemoryUsage, shards::*};

use crate::fixtures::healthy;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

struct TestCluster {
    nodes: Vec<NodeReport>,
    /// The state of each pod that does not report.
    away: [Option<Presence<'static>>; 4],
    wanted: u32,
}

fn address(pod: usize) -> Option<IpAddr> {
    Some([10, 0, 0, pod as u8].into())
}

impl TestCluster {
    fn healthy() -> Self {
        let peer = |pod: usize| ClusterNode {
            host_name: String::new(),
            id: NAMES[pod].into(),
            address: address(pod),
            follows: (pod % 2 == 1).then(|| NAMES[pod - 1].into()),
            epoch: [1, 0, 2, 0][pod],
            slots: ["0-8191", "", "8192-16383", ""][pod].parse().unwrap(),
            reachable: true,
        };
        Self { nodes: healthy(&Vec::from_iter((0..4).map(peer))), away: [None; 4], wanted: 2 }
    }

    /// Stops the pod's engine, and lets the others notice.
    fn stop(&mut self, pod: usize, presence: Presence<'static>) {
        self.away[pod] = Some(presence);
        for node in &mut self.nodes {
            node.linked &= !node.follows(NAMES[pod]);
            node.view.peers.iter_mut().filter(|peer| peer.id == NAMES[pod]).for_each(|peer| peer.reachable = false);
        }
    }

    /// Restarts the pod with no data and a new ID.
    fn wipe(&mut self, pod: usize) {
        self.stop(pod, Presence::Vacant);
        let me =
            ClusterNode { id: format!("new-{pod}"), address: address(pod), reachable: true, ..ClusterNode::default() };
        (self.nodes[pod], self.away[pod]) =
            (NodeReport { view: ClusterView { me, ..ClusterView::default() }, ..NodeReport::default() }, None);
    }

    fn cluster(&self) -> ShardedCluster<'_> {
        let member = |pod: usize| ShardPod {
            name: NAMES[pod].into(),
            address: address(pod),
            host: Some(["node1", "node2"][pod % 2]),
            leaving: false,
            presence: self.away[pod].unwrap_or(Presence::Reporting(&self.nodes[pod])),
        };
        let shard = |index: usize| Shard {
            index: index as u32,
            lease: None,
            pods: vec![member(index * 2), member(index * 2 + 1)],
        };
        ShardedCluster::new(vec![shard(0), shard(1)], self.wanted)
    }

    /// All commands but `Meet`.
    fn commands(&self) -> Vec<(String, ShardCommand)> {
        self.cluster()
            .repairs(true)
            .into_iter()
            .filter(|(_, command)| !matches!(command, ShardCommand::Meet(_)))
            .collect()
    }
}

fn takeover() -> [(String, ShardCommand); 1] {
    [("b".into(), ShardCommand::Failover { of: "a".into(), mode: FailoverMode::Takeover })]
}

#[test]
fn a_healthy_cluster_gets_no_command() {
    let test = TestCluster::healthy();
    let cluster = test.cluster();
    assert!(cluster.slots_agreed() && cluster.repairs(true).is_empty());
    assert_eq!((cluster.next_migration(), cluster.unfinished_migration(), cluster.unowned()), (None, None, None));
}

#[test]
fn a_replica_takes_over_only_from_a_primary_that_is_known_to_have_stopped() {
    let mut test = TestCluster::healthy();
    test.stop(0, Presence::Unreachable { ready: false });
    assert_eq!(test.commands(), []);
    test.away[0] = None;
    assert!(test.commands().is_empty() && test.cluster().layout().is_none(), "its last report still counts");
    test.stop(0, Presence::Stopped);
    assert_eq!(test.commands(), takeover());
    test.nodes[1].data = Freshness::Stale;
    assert_eq!(test.commands(), [], "the primary's volume may have newer data");
    test.wipe(0);
    assert_eq!(test.commands(), takeover());
}

#[test]
fn a_primary_that_returns_serves_only_if_no_replica_has_newer_data_and_nobody_has_replaced_it() {
    let mut test = TestCluster::healthy();
    (test.nodes[0].serving, test.nodes[0].data, test.nodes[1].linked) = (false, Freshness::Stale, false);
    assert_eq!(test.commands(), takeover());
    test.nodes[1].data = Freshness::Stale;
    assert_eq!(test.commands(), [("a".into(), ShardCommand::OpenPorts("a".into()))]);
    test.nodes[2].view.peers[0].slots = Slots::default();
    assert_eq!(test.commands(), []);
}

#[test]
fn a_primary_whose_files_are_empty_yields_to_any_data_and_waits_for_every_pod() {
    let mut test = TestCluster::healthy();
    (test.nodes[0].serving, test.nodes[0].data) = (false, Freshness::None);
    (test.nodes[1].linked, test.nodes[1].data) = (false, Freshness::Stale);
    assert_eq!(test.commands(), takeover());
    test.stop(1, Presence::Stopped);
    assert_eq!(test.commands(), []);
}

#[test]
fn a_replica_from_an_old_volume_does_not_take_back_slots_that_have_moved() {
    let mut test = TestCluster::healthy();
    test.stop(0, Presence::Vacant);
    test.nodes[2].view.me.slots = "8000-16383".parse().unwrap();
    assert_eq!(test.commands(), []);
    test.nodes[1].view.peers[0].slots = "0-7999".parse().unwrap();
    assert_eq!(test.commands(), takeover());
}

#[test]
fn a_migration_target_is_replaced_even_with_no_slot_and_rejoins_despite_open_slots() {
    let mut test = TestCluster::healthy();
    test.wipe(0);
    test.nodes[1].view.peers[0].slots = Slots::default();
    assert_eq!(test.commands(), takeover());

    let mut test = TestCluster::healthy();
    test.nodes[1].view.me.follows = None;
    test.nodes[1].view.open_slots.push(OpenSlot { slot: 9000, peer: "c".into(), importing: true });
    assert_eq!(test.commands(), [("b".into(), ShardCommand::Replicate("a".into()))]);
}

#[test]
fn slots_count_as_lost_only_when_every_pod_is_known_to_be_without_them() {
    let mut test = TestCluster::healthy();
    test.wipe(0);
    test.stop(1, Presence::Stopped);
    assert_eq!((test.commands(), test.cluster().unowned()), (vec![], None));
    test.wipe(1);
    let forget = |pod: &str| (pod.to_owned(), ShardCommand::Forget(vec!["a".into(), "b".into()]));
    assert_eq!((test.commands(), test.cluster().unowned()), (vec![forget("c"), forget("d")], None));
    test.nodes.iter_mut().for_each(|node| node.view.peers.retain(|peer| peer.reachable));
    assert_eq!(test.cluster().unowned(), "0-8191".parse().ok());
}

#[test]
fn a_move_waits_for_agreement_and_for_room() {
    let mut test = TestCluster { wanted: 1, ..TestCluster::healthy() };
    test.nodes.iter_mut().for_each(|node| node.memory = MemoryUsage { used: 60, capacity: 100 });
    let overflow = test.cluster().overflow(&test.cluster().moves().unwrap());
    assert_eq!(
        (overflow, test.cluster().next_migration()),
        (Some(Overflow { shard: 0, needed: 120, capacity: 100, total: 120 }), None)
    );
    test.nodes[2].memory.used = 40;
    assert!(
        matches!(test.cluster().next_migration(), Some((pod, ShardCommand::Migrate(it))) if pod == "c" && it.to == "a")
    );
    test.nodes[0].view.peers[1].epoch = 1;
    assert_eq!(test.cluster().next_migration(), None);
}

#[test]
fn a_half_moved_slot_is_finished_whichever_end_remembers_it() {
    let finish = SlotMigration {
        slots: Slots::from_iter([7]),
        from: "a".into(),
        to: "c".into(),
        method: MigrationMethod::KeyByKey,
        shards: 2,
        between: (0, 1),
    };
    for (pod, peer, importing, command) in [
        (0, "c", false, ("a", ShardCommand::Migrate(finish.clone()))),
        (0, "d", false, ("a", ShardCommand::Migrate(finish.clone()))),
        (2, "dead", true, ("a", ShardCommand::Migrate(finish.clone()))),
        (2, "a", false, ("c", ShardCommand::CloseSlots(finish.slots.clone()))),
    ] {
        let mut test = TestCluster::healthy();
        test.nodes[pod].view.open_slots.push(OpenSlot { slot: 7, peer: peer.into(), importing });
        assert_eq!(test.cluster().unfinished_migration(), Some((command.0.into(), command.1)));
    }
}

#[test]
fn the_dead_source_of_a_half_moved_slot_is_not_forgotten() {
    let mut test = TestCluster::healthy();
    test.nodes[2].view.peers.push(ClusterNode { id: "dead".into(), ..ClusterNode::default() });
    assert_eq!(test.commands(), [("c".into(), ShardCommand::Forget(vec!["dead".into()]))]);
    test.nodes[2].view.open_slots.push(OpenSlot { slot: 7, peer: "dead".into(), importing: true });
    assert_eq!(test.commands(), []);
}

#[test]
fn primaries_that_share_a_node_are_spread() {
    let test = TestCluster::healthy();
    assert_eq!(test.cluster().crowded_host(), Some(("node1", 2)));
    assert_eq!(test.cluster().spreading_handover().map(|(_, member)| &*member.name), Some("b"));
}

#[test]
fn a_node_that_answers_is_forgotten_only_if_it_can_be_no_pods() {
    let commands = |at: usize, presence: Option<Presence<'static>>| {
        let mut test = TestCluster::healthy();
        test.away[3] = presence;
        let peer = ClusterNode { id: "new".into(), address: address(at), reachable: true, ..ClusterNode::default() };
        test.nodes[0].view.peers.push(peer);
        test.commands()
    };
    assert_eq!(commands(9, None), [("a".into(), ShardCommand::Forget(vec!["new".into()]))]);
    assert_eq!([commands(3, None), commands(9, Some(Presence::Vacant))], [[], []]);
}
