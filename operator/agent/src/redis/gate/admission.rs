//! Counts the connections of applications, and refuses those beyond `maxclients`. The cache's other pods are not counted.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::process::open_files_limit;

/// What the engine says.
pub const REFUSAL: &[u8] = b"-ERR max number of clients reached\r\n";

pub struct Admission {
    /// Each counted connection has a clone.
    permits: Arc<()>,
    /// The limit, and the addresses of the other pods.
    rule: Mutex<(u64, Vec<IpAddr>)>,
    /// Each client takes two files, and a fifth of all is left for the rest of the agent.
    most: u64,
}

/// Keep it for as long as the connection is open.
pub struct Permit(#[expect(dead_code)] Option<Arc<()>>);

impl Admission {
    pub fn new() -> Self {
        let most = open_files_limit() / 5 * 2;
        Self { permits: Arc::default(), rule: Mutex::new((most, Vec::new())), most }
    }

    fn rule(&self) -> MutexGuard<'_, (u64, Vec<IpAddr>)> {
        self.rule.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_limit(&self, clients: u64) {
        self.rule().0 = clients.min(self.most);
    }

    pub fn set_peers(&self, addresses: Vec<IpAddr>) {
        self.rule().1 = addresses;
    }

    pub fn admit(&self, client: IpAddr) -> Option<Permit> {
        let (limit, peers) = &*self.rule();
        if peers.contains(&client.to_canonical()) {
            return Some(Permit(None));
        }
        (Arc::strong_count(&self.permits) as u64 <= *limit).then(|| Permit(Some(self.permits.clone())))
    }
}
