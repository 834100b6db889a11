//! The reports of a healthy cluster.

use larder_protocol::shards::{Data, Node, Peer, View};

/// Each node knows all the others, and each replica is in sync.
pub fn healthy(peers: &[Peer]) -> Vec<Node> {
    let node = |me: &Peer| Node {
        view: View {
            me: me.clone(),
            peers: peers.iter().filter(|it| it.id != me.id).cloned().collect(),
            marks: Vec::new(),
        },
        serving: true,
        up: true,
        data: Data::Fresh,
        linked: me.follows.is_some(),
        ..Node::default()
    };
    peers.iter().map(node).collect()
}
