//! A model of an engine in cluster mode: its `CLUSTER` commands, and what it does on hearing from another node.

use std::{collections::BTreeMap, net::IpAddr};

use larder_protocol::shards::{ClusterNode, ClusterView, OpenSlot, Slots, agent::ClusterOp};

/// By slot: the writes that its one key has had.
pub type Keys = BTreeMap<u16, Vec<u32>>;

#[derive(Clone, Default)]
pub struct Engine {
    pub view: ClusterView,
    /// The highest config epoch that it has heard of.
    pub current_epoch: u64,
    pub keys: Keys,
    pub importing: Slots,
    /// The connection of an atomic import. If it ends, the engine drops the imported keys.
    pub import_connection: Option<u32>,
    /// Their owner has stopped claiming them, so any claim wins. Redis before 7.0.13 lacks this, and can lose moved keys.
    unclaimed: Slots,
    /// The epochs of the replication passwords that it accepts, and that it gives.
    pub accepts: Option<u64>,
    pub gives: Option<u64>,
    pub is_fenced: bool,
    pub is_paused_for_move: bool,
}

fn placeholder(slots: Slots) -> Option<ClusterNode> {
    Some(ClusterNode { id: "placeholder".into(), slots, ..ClusterNode::default() })
}

impl Engine {
    pub fn start(id: String, address: IpAddr) -> Self {
        let follows = Some("placeholder".into());
        let me = ClusterNode { id, address: Some(address), follows, reachable: true, ..ClusterNode::default() };
        Self {
            view: ClusterView { me, placeholder: placeholder(Slots::all()), ..ClusterView::default() },
            ..Self::default()
        }
    }

    /// Its reply to `CLUSTER NODES`.
    pub fn describe(&self) -> ClusterView {
        let open = |slot| OpenSlot { slot, peer: self.id().into(), importing: true };
        ClusterView { open_slots: self.importing.iter().map(open).collect(), ..self.view.clone() }
    }

    pub fn id(&self) -> &str {
        &self.view.me.id
    }

    pub fn is_primary(&self) -> bool {
        self.view.me.follows.is_none()
    }

    pub fn takes_write(&self, slot: u16) -> bool {
        self.is_primary() && self.view.me.slots.contains(slot) && !self.is_fenced && !self.is_paused_for_move
    }

    pub fn delete_keys(&mut self, slots: &Slots) {
        self.keys.retain(|slot, _| !slots.contains(*slot));
    }

    fn nodes(&mut self) -> impl Iterator<Item = &mut ClusterNode> {
        self.view.peers.iter_mut().chain([&mut self.view.me]).chain(&mut self.view.placeholder)
    }

    /// With no owner, the slots become unassigned.
    pub fn assign(&mut self, slots: &Slots, owner: Option<&str>) {
        self.unclaimed = self.unclaimed.without(slots);
        for node in self.nodes() {
            let is_owner = owner == Some(&node.id);
            node.slots = if is_owner { Slots::union([&node.slots, slots]) } else { node.slots.without(slots) };
        }
    }

    /// The slots of this engine's primary, or its own if it is one.
    fn shard_slots(&self) -> Slots {
        let view = &self.view;
        let primary = view.placeholder.as_ref().filter(|_| view.follows_placeholder()).or(view.my_primary());
        primary.map_or(&view.me.slots, |primary| &primary.slots).clone()
    }

    fn bump_epoch(&mut self) {
        if self.view.me.epoch == 0 || self.view.me.epoch < self.current_epoch {
            self.current_epoch += 1;
            self.view.me.epoch = self.current_epoch;
        }
    }

    fn follow(&mut self, id: &str) {
        (self.view.me.follows, self.view.me.epoch, self.importing) = (Some(id.into()), 0, Slots::default());
    }

    /// The world carries out `Meet`.
    pub fn apply(&mut self, operation: &ClusterOp) {
        let me = self.id().to_owned();
        match operation {
            ClusterOp::Meet(_) => {}
            ClusterOp::MeetPlaceholder => self.view.placeholder = placeholder(Slots::default()),
            ClusterOp::Forget(id) if self.view.me.follows.as_ref() == Some(id) => {}
            ClusterOp::Forget(id) => {
                self.view.peers.retain(|peer| peer.id != *id);
                self.view.placeholder.take_if(|node| node.id == *id);
            }
            ClusterOp::DeleteSlots(slots) => self.assign(slots, None),
            ClusterOp::AddSlots(slots) => {
                assert!(
                    slots.within(&self.view.assigned()).is_empty(),
                    "the engine would refuse slots that have an owner"
                );
                self.importing = self.importing.without(slots);
                self.assign(slots, Some(&me));
            }
            ClusterOp::BumpEpoch => self.bump_epoch(),
            ClusterOp::FlushAll => self.keys.clear(),
            ClusterOp::Replicate(id) => self.follow(id),
            ClusterOp::Failover(_) => {
                self.assign(&self.shard_slots(), Some(&me));
                self.view.me.follows = None;
                self.bump_epoch();
            }
        }
    }

    pub fn learn_of(&mut self, node: &ClusterNode) {
        if self.view.find(&node.id).is_none() {
            self.view.peers.push(ClusterNode { slots: Slots::default(), epoch: 0, ..node.clone() });
            self.view.peers.sort_by(|one, other| one.id.cmp(&other.id));
        }
    }

    /// A ping from `sender`, or another node's correction that describes it. Returns whether their config epochs collided.
    pub fn hear(&mut self, sender: &ClusterNode, current_epoch: u64) -> bool {
        self.current_epoch = self.current_epoch.max(current_epoch);
        let Some(known) = self.view.peers.iter_mut().find(|peer| peer.id == sender.id) else { return false };
        (known.follows, known.epoch) = (sender.follows.clone(), sender.epoch);
        if let Some(primary) = &sender.follows {
            known.slots = Slots::default();
            // A replica does not stay the replica of a replica.
            if self.view.me.follows.as_ref() == Some(&sender.id)
                && primary != self.id()
                && self.view.find(primary).is_some()
            {
                self.follow(primary);
            }
            return false;
        }
        self.accept_claim(sender);
        let collides = self.is_primary() && self.view.me.epoch == sender.epoch && self.id() < sender.id.as_str();
        if collides {
            self.current_epoch += 1;
            self.view.me.epoch = self.current_epoch;
        }
        collides
    }

    fn accept_claim(&mut self, sender: &ClusterNode) {
        let dropped = self.view.find(&sender.id).map(|known| known.slots.without(&sender.slots)).unwrap_or_default();
        self.unclaimed = Slots::union([&self.unclaimed, &dropped]);
        let stronger = self.view.all_nodes().filter(|node| node.id != sender.id && node.epoch >= sender.epoch);
        let won = sender.slots.without(&Slots::union(stronger.map(|node| &node.slots)).without(&self.unclaimed));
        let won = won.without(&self.importing);
        let lost = self.shard_slots().within(&won);
        self.assign(&won, Some(&sender.id));
        if !lost.is_empty() && self.shard_slots().is_empty() {
            self.follow(&sender.id);
        } else if self.is_primary() {
            self.delete_keys(&lost);
        }
    }

    /// The node with a higher config epoch that this engine would tell `sender` about, since they claim the same slots.
    pub fn correction_for(&self, sender: &ClusterNode) -> Option<ClusterNode> {
        let contested = sender.slots.without(&self.unclaimed);
        let overrides = |node: &&ClusterNode| node.epoch > sender.epoch && !node.slots.within(&contested).is_empty();
        self.view.all_nodes().filter(|node| node.id != sender.id).find(overrides).cloned()
    }
}
