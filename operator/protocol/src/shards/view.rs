//! What one engine knows about the cluster: its reply to `CLUSTER NODES`, which is also the format of `nodes.conf`.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{SLOTS, Slots};

/// The placeholder's bus port, on loopback. Its handshake never ends, so no other node hears of it.
pub const PLACEHOLDER_PORT: u16 = 1;
/// The same for [`ClusterView::other_shards`].
pub const OTHER_SHARDS_PORT: u16 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterView {
    pub me: ClusterNode,
    /// Sorted by ID.
    pub peers: Vec<ClusterNode>,
    /// The slots that are migrating or importing in a key-by-key migration.
    #[serde(rename = "marks")]
    pub open_slots: Vec<OpenSlot>,
    /// The engine has met a peer, but has not been pinged by it yet. Until then it redirects clients to port 0.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_a_port: bool,
    /// A node that does not exist. An engine can be promoted or can change its primary only as some node's replica.
    #[serde(skip)]
    pub placeholder: Option<ClusterNode>,
    /// Another one. In a standby, it has the slots that the engine [does not serve](crate::standby::plan_reads).
    #[serde(skip)]
    pub other_shards: Option<ClusterNode>,
    /// The IDs of the nodes that the engine was told to meet, and has no connection to.
    #[serde(skip)]
    pub unmet: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterNode {
    pub id: String,
    pub address: Option<IpAddr>,
    /// What it redirects clients to. Empty if it gives its address.
    #[serde(skip)]
    pub host_name: String,
    /// For a replica, the ID of its primary.
    pub follows: Option<String>,
    /// The config epoch. Of two claims to a slot, the one with the higher epoch wins.
    pub epoch: u64,
    pub slots: Slots,
    /// The node is connected, and is not suspected of having failed.
    #[serde(rename = "answers")]
    pub reachable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenSlot {
    pub slot: u16,
    /// The ID of the other node in the migration.
    pub peer: String,
    pub importing: bool,
}

impl ClusterView {
    pub fn parse(text: &str) -> Option<Self> {
        let (mut me, mut view) = (None, Self::default());
        let mut has_own_port = false;
        for line in text.lines() {
            let fields: Vec<&str> = line.split(' ').collect();
            let [id, address, flags, primary, _, _, epoch, link, ref slots @ ..] = fields[..] else { continue };
            let has = |flag| flags.split(',').any(|it| it == flag);
            let (open_slots, owned): (Vec<&str>, Vec<&str>) = slots.iter().partition(|word| word.starts_with('['));
            let peer = ClusterNode {
                id: id.into(),
                address: address.split('@').next()?.rsplit_once(':')?.0.parse().ok(),
                host_name: address.split(',').nth(1).unwrap_or_default().into(),
                follows: has("slave").then(|| primary.into()),
                // A replica's line only repeats its primary's epoch.
                epoch: if has("slave") { 0 } else { epoch.parse().ok()? },
                slots: owned.join(",").parse().ok()?,
                reachable: link == "connected" && !["fail", "fail?", "noaddr"].into_iter().any(has),
            };
            let has_port = !address.split('@').next()?.ends_with(":0");
            if has("myself") {
                has_own_port = has_port;
                (me, view.open_slots) = (Some(peer), open_slots.into_iter().filter_map(OpenSlot::parse).collect());
            } else if !has("handshake") {
                view.lacks_a_port |= !has_port && peer.reachable;
                view.peers.push(peer);
            } else {
                match address.split(',').next()?.rsplit_once('@')?.1.parse() {
                    Ok(PLACEHOLDER_PORT) => view.placeholder = Some(peer),
                    Ok(OTHER_SHARDS_PORT) => view.other_shards = Some(peer),
                    _ => view.unmet.extend((!peer.reachable).then_some(peer.id)),
                }
            }
        }
        view.peers.sort_by(|a, b| a.id.cmp(&b.id));
        Some(Self { me: me?, lacks_a_port: view.lacks_a_port && has_own_port, ..view })
    }

    /// Finds any node, including this one.
    pub fn find(&self, id: &str) -> Option<&ClusterNode> {
        let index = self.peers.binary_search_by(|peer| peer.id.as_str().cmp(id));
        index.ok().map(|index| &self.peers[index]).or((self.me.id == id).then_some(&self.me))
    }

    pub fn all_nodes(&self) -> impl Iterator<Item = &ClusterNode> {
        self.peers.iter().chain([&self.me])
    }

    /// The slots that any node claims.
    pub fn assigned(&self) -> Slots {
        Slots::union(self.all_nodes().chain(&self.placeholder).map(|node| &node.slots))
    }

    pub fn slots_of_peers(&self) -> Slots {
        Slots::union(self.peers.iter().map(|peer| &peer.slots))
    }

    /// The slots that the agent has opened in order to write or delete their keys.
    pub fn left_open(&self) -> Slots {
        self.open_slots.iter().filter(|open| open.importing).map(|open| open.slot).collect()
    }

    pub fn follows_placeholder(&self) -> bool {
        self.placeholder.as_ref().is_some_and(|node| self.me.follows.as_ref() == Some(&node.id))
    }

    pub fn knows(&self, address: IpAddr) -> bool {
        self.all_nodes().any(|node| node.address == Some(address))
    }

    pub fn my_primary(&self) -> Option<&ClusterNode> {
        self.find(self.me.follows.as_ref()?)
    }

    /// Whether this node is a replica in sync. `master_link_status` alone stays up long after a primary is cut off.
    pub fn is_linked(&self, link_up: bool) -> bool {
        link_up && self.my_primary().is_some_and(|primary| primary.reachable)
    }
}

impl OpenSlot {
    /// `[7->-ID]` or `[7-<-ID]`.
    fn parse(word: &str) -> Option<Self> {
        let inside = word.strip_prefix('[')?.strip_suffix(']')?;
        let (slot, peer) = inside.split_once("->-").or(inside.split_once("-<-"))?;
        let slot = slot.parse().ok().filter(|slot| usize::from(*slot) < SLOTS)?;
        Some(Self { slot, peer: peer.into(), importing: inside.contains('<') })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_with_no_client_port_is_noticed() {
        let lacks = |own, other| {
            let lines = format!(
                "a 10.0.0.1:{own}@16379 myself,master - 0 0 1 connected\nb 10.0.0.2:{other}@16379 master - 0 0 2 connected"
            );
            ClusterView::parse(&lines).unwrap().lacks_a_port
        };
        assert_eq!([lacks(6379, 6379), lacks(6379, 0), lacks(0, 0)], [false, true, false]);
    }

    #[test]
    fn the_answer_and_the_file_of_each_engine_are_read() {
        let text = "c :0@0 master,noaddr - 1 0 4 disconnected 9\n\
            b fd00::2:6379@16379,name,tls-port=0,shard-id=s slave a 0 1 7 connected\n\
            a 10.0.0.1:6379@16379 myself,master - 0 0 7 connected 0-5 8 [8->-c] [9-<-c]\n\
            d 10.0.0.4:6379@16379 handshake - 0 0 0 connected\n\
            vars currentEpoch 7 lastVoteEpoch 0\n";
        let view = ClusterView::parse(text).unwrap();
        assert_eq!((view.me.slots.to_string(), view.me.epoch, view.peers.len()), ("0-5,8".into(), 7, 2));
        let replicas = view.peers.iter().filter(|peer| peer.follows.as_deref() == Some("a"));
        assert_eq!(Vec::from_iter(replicas.map(|it| it.address)), ["fd00::2".parse().ok()]);
        let owner = view.all_nodes().find(|node| node.slots.contains(9));
        assert_eq!(owner.map(|it| (it.address, it.reachable)), Some((None, false)));
        assert_eq!(Vec::from_iter(view.open_slots.iter().map(|it| (it.slot, it.importing))), [(8, false), (9, true)]);
        assert_eq!(ClusterView::parse(""), None);
    }
}
