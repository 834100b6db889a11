//! The commands that repair a cluster of two shards, with the pods `a` and `b`, and `c` and `d`.

use std::net::IpAddr;

use larder_protocol::shards::*;

use crate::fixtures::healthy;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

struct TestCluster {
    nodes: Vec<Node>,
    /// The state of each pod that does not report.
    away: [Option<Presence<'static>>; 4],
    wanted: u32,
}

fn address(pod: usize) -> Option<IpAddr> {
    Some([10, 0, 0, pod as u8].into())
}

impl TestCluster {
    fn healthy() -> Self {
        let peer = |pod: usize| Peer {
            id: NAMES[pod].into(),
            address: address(pod),
            follows: (pod % 2 == 1).then(|| NAMES[pod - 1].into()),
            epoch: [1, 0, 2, 0][pod],
            slots: ["0-8191", "", "8192-16383", ""][pod].parse().unwrap(),
            answers: true,
        };
        Self { nodes: healthy(&Vec::from_iter((0..4).map(peer))), away: [None; 4], wanted: 2 }
    }

    /// Stops the pod's engine, and lets the others notice.
    fn stop(&mut self, pod: usize, presence: Presence<'static>) {
        self.away[pod] = Some(presence);
        for node in &mut self.nodes {
            node.linked &= !node.follows(NAMES[pod]);
            node.view.peers.iter_mut().filter(|peer| peer.id == NAMES[pod]).for_each(|peer| peer.answers = false);
        }
    }

    /// Restarts the pod with no data and a new ID.
    fn wipe(&mut self, pod: usize) {
        self.stop(pod, Presence::Vacant);
        let me = Peer { id: format!("new-{pod}"), address: address(pod), answers: true, ..Peer::default() };
        (self.nodes[pod], self.away[pod]) = (Node { view: View { me, ..View::default() }, ..Node::default() }, None);
    }

    fn cluster(&self) -> Cluster<'_> {
        let member = |pod: usize| Member {
            pod: NAMES[pod].into(),
            address: address(pod),
            host: Some(["node1", "node2"][pod % 2]),
            leaving: false,
            presence: self.away[pod].unwrap_or(Presence::Reporting(&self.nodes[pod])),
        };
        let shard =
            |index: usize| Shard { index: index as u32, members: vec![member(index * 2), member(index * 2 + 1)] };
        Cluster::new(vec![shard(0), shard(1)], self.wanted)
    }

    /// All commands but `Meet`.
    fn orders(&self) -> Vec<(String, Order)> {
        self.cluster().repairs(true).into_iter().filter(|(_, order)| !matches!(order, Order::Meet(_))).collect()
    }
}

fn takeover() -> [(String, Order); 1] {
    [("b".into(), Order::Succeed { of: "a".into(), how: Succession::Takeover })]
}

#[test]
fn a_healthy_cluster_gets_no_order() {
    let test = TestCluster::healthy();
    let cluster = test.cluster();
    assert!(cluster.is_agreed() && cluster.repairs(true).is_empty());
    assert_eq!((cluster.next_move(), cluster.unfinished_move(), cluster.unowned()), (None, None, None));
}

#[test]
fn a_replica_takes_over_only_from_a_primary_that_is_known_to_have_stopped() {
    let mut test = TestCluster::healthy();
    test.stop(0, Presence::Unreachable { ready: false });
    assert_eq!(test.orders(), []);
    test.away[0] = None;
    assert!(test.orders().is_empty() && test.cluster().layout().is_none(), "its last report still counts");
    test.stop(0, Presence::Stopped);
    assert_eq!(test.orders(), takeover());
    test.nodes[1].data = Data::Stale;
    assert_eq!(test.orders(), [], "the primary's volume may have newer data");
    test.wipe(0);
    assert_eq!(test.orders(), takeover());
}

#[test]
fn a_primary_that_returns_serves_only_if_no_replica_has_newer_data_and_nobody_has_replaced_it() {
    let mut test = TestCluster::healthy();
    (test.nodes[0].serving, test.nodes[0].data, test.nodes[1].linked) = (false, Data::Stale, false);
    assert_eq!(test.orders(), takeover());
    test.nodes[1].data = Data::Stale;
    assert_eq!(test.orders(), [("a".into(), Order::Serve("a".into()))]);
    test.nodes[2].view.peers[0].slots = Slots::default();
    assert_eq!(test.orders(), []);
}

#[test]
fn a_primary_whose_files_are_empty_yields_to_any_data_and_waits_for_every_pod() {
    let mut test = TestCluster::healthy();
    (test.nodes[0].serving, test.nodes[0].data) = (false, Data::None);
    (test.nodes[1].linked, test.nodes[1].data) = (false, Data::Stale);
    assert_eq!(test.orders(), takeover());
    test.stop(1, Presence::Stopped);
    assert_eq!(test.orders(), []);
}

#[test]
fn a_replica_from_an_old_volume_does_not_take_back_slots_that_have_moved() {
    let mut test = TestCluster::healthy();
    test.stop(0, Presence::Vacant);
    test.nodes[2].view.me.slots = "8000-16383".parse().unwrap();
    assert_eq!(test.orders(), []);
    test.nodes[1].view.peers[0].slots = "0-7999".parse().unwrap();
    assert_eq!(test.orders(), takeover());
}

#[test]
fn the_target_of_a_move_is_succeeded_also_with_no_slot_and_rejoins_in_spite_of_its_marks() {
    let mut test = TestCluster::healthy();
    test.wipe(0);
    test.nodes[1].view.peers[0].slots = Slots::default();
    assert_eq!(test.orders(), takeover());

    let mut test = TestCluster::healthy();
    test.nodes[1].view.me.follows = None;
    test.nodes[1].view.marks.push(Mark { slot: 9000, peer: "c".into(), importing: true });
    assert_eq!(test.orders(), [("b".into(), Order::Follow("a".into()))]);
}

#[test]
fn slots_count_as_lost_only_when_every_pod_is_known_to_be_without_them() {
    let mut test = TestCluster::healthy();
    test.wipe(0);
    test.stop(1, Presence::Stopped);
    assert_eq!((test.orders(), test.cluster().unowned()), (vec![], None));
    test.wipe(1);
    let forget = |pod: &str| (pod.to_owned(), Order::Forget(vec!["a".into(), "b".into()]));
    assert_eq!((test.orders(), test.cluster().unowned()), (vec![forget("c"), forget("d")], None));
    test.nodes.iter_mut().for_each(|node| node.view.peers.retain(|peer| peer.answers));
    assert_eq!(test.cluster().unowned(), "0-8191".parse().ok());
}

#[test]
fn a_move_waits_for_agreement_and_for_room() {
    let mut test = TestCluster { wanted: 1, ..TestCluster::healthy() };
    test.nodes.iter_mut().for_each(|node| node.memory = Memory { used: 60, capacity: 100 });
    let overflow = test.cluster().overflow(&test.cluster().moves().unwrap());
    assert_eq!(
        (overflow, test.cluster().next_move()),
        (Some(Overflow { shard: 0, needed: 120, capacity: 100, total: 120 }), None)
    );
    test.nodes[2].memory.used = 40;
    assert!(matches!(test.cluster().next_move(), Some((pod, Order::Move(it))) if pod == "c" && it.to == "a"));
    test.nodes[0].view.peers[1].epoch = 1;
    assert_eq!(test.cluster().next_move(), None);
}

#[test]
fn a_half_moved_slot_is_finished_whichever_end_remembers_it() {
    let finish = Transfer {
        slots: Slots::from_iter([7]),
        from: "a".into(),
        to: "c".into(),
        method: Method::KeyByKey,
        shards: 2,
    };
    for (pod, peer, importing, order) in [
        (0, "c", false, ("a", Order::Move(finish.clone()))),
        (0, "d", false, ("a", Order::Move(finish.clone()))),
        (2, "dead", true, ("a", Order::Move(finish.clone()))),
        (2, "a", false, ("c", Order::Unmark(finish.slots.clone()))),
    ] {
        let mut test = TestCluster::healthy();
        test.nodes[pod].view.marks.push(Mark { slot: 7, peer: peer.into(), importing });
        assert_eq!(test.cluster().unfinished_move(), Some((order.0.into(), order.1)));
    }
}

#[test]
fn the_dead_source_of_a_half_moved_slot_is_not_forgotten() {
    let mut test = TestCluster::healthy();
    test.nodes[2].view.peers.push(Peer { id: "dead".into(), ..Peer::default() });
    assert_eq!(test.orders(), [("c".into(), Order::Forget(vec!["dead".into()]))]);
    test.nodes[2].view.marks.push(Mark { slot: 7, peer: "dead".into(), importing: true });
    assert_eq!(test.orders(), []);
}

#[test]
fn primaries_that_share_a_node_are_spread() {
    let test = TestCluster::healthy();
    assert_eq!(test.cluster().crowded_host(), Some(("node1", 2)));
    assert_eq!(test.cluster().relief().map(|(_, member)| &*member.pod), Some("b"));
}
