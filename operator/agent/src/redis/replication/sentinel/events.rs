//! The events that Sentinel publishes, as differences between what a client was last told and what is true now.

use std::collections::BTreeSet;

use super::view::{Addressing, Endpoint, SentinelView};

#[derive(Default)]
pub struct Announced {
    primary: Option<Endpoint>,
    is_down: bool,
    replicas: BTreeSet<Endpoint>,
    /// The replicas that the last `+sdown` events were about.
    gone: BTreeSet<Endpoint>,
}

impl Announced {
    pub fn new(view: &SentinelView, addressing: &Addressing) -> Self {
        Self {
            primary: view.primary_endpoint(addressing),
            is_down: view.down,
            replicas: view.replicas().filter_map(|(pod, _)| view.engine_endpoint(pod, addressing)).collect(),
            gone: BTreeSet::new(),
        }
    }

    /// Returns each new event's channel and message. `name` is the master name.
    pub fn update(&mut self, name: &str, view: &SentinelView, addressing: &Addressing) -> Vec<(&'static str, String)> {
        let before = std::mem::replace(self, Self::new(view, addressing));
        let (Some(primary @ (host, port)), mut events) = (&self.primary, Vec::new()) else { return Vec::new() };
        if before.primary != self.primary {
            let (old_host, old_port) = before.primary.as_ref().unwrap_or(primary);
            events.push(("+switch-master", format!("{name} {old_host} {old_port} {host} {port}")));
        } else if before.is_down != self.is_down {
            events.push((if self.is_down { "+sdown" } else { "-sdown" }, format!("master {name} {host} {port}")));
        }
        let about = |(ip, at): &Endpoint| format!("slave {ip}:{at} {ip} {at} @ {name} {host} {port}");
        for replica in self.replicas.difference(&before.replicas) {
            events.push((if before.gone.contains(replica) { "-sdown" } else { "+slave" }, about(replica)));
        }
        let gone = BTreeSet::from_iter(before.replicas.difference(&self.replicas).filter(|it| *it != primary).cloned());
        events.extend(gone.iter().map(|replica| ("+sdown", about(replica))));
        self.gone = if gone.is_empty() { &before.gone - &self.replicas } else { gone };
        events
    }
}
