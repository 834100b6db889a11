//! Access from outside the Kubernetes cluster.
//!
//! Outside clients come in on ports of their own, so an agent can tell them from inside clients whatever their source
//! address has become on the way. The engines know only inside names. The agent translates those in each reply to an
//! outside client.

mod layout;

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{
    gate::{Rewrite, Value, contains},
    launch::pod_service,
};

/// Part of an agent's [`Settings`](crate::wire::Settings).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExternalSettings {
    /// Outside clients need no TLS.
    pub plaintext: bool,
    /// Where clients connect first. Without shards, it leads to the primary.
    pub entry: Option<Address>,
    /// By pod name. A pod is missing until its Service has an address.
    pub pods: BTreeMap<String, Address>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Address {
    /// A DNS name, or an IP address.
    pub host: String,
    pub port: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sentinel_port: Option<u16>,
}

impl Address {
    /// Where Sentinel queries go.
    pub fn of_sentinel(&self) -> Option<Self> {
        Some(Self { host: self.host.clone(), port: self.sentinel_port?, sentinel_port: None })
    }
}

/// As in a URI.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// The outside address for each name that an engine announces.
#[derive(Clone, Debug, Default)]
pub struct AddressBook {
    entry: Option<Address>,
    /// By the first label of the name.
    pods: BTreeMap<String, Address>,
}

impl AddressBook {
    /// `base` is the name of the cluster's write Service.
    pub fn new(base: &str, settings: &ExternalSettings) -> Self {
        let pods = settings.pods.iter().map(|(pod, address)| (pod_service(base, pod), address.clone()));
        Self { entry: settings.entry.clone(), pods: pods.collect() }
    }

    fn find(&self, announced: &[u8]) -> Option<&Address> {
        self.pods.get(str::from_utf8(announced).ok()?.split('.').next()?)
    }
}

impl Rewrite for AddressBook {
    fn layout(&self, reply: &[u8]) -> Option<Value> {
        layout::translate(reply, self)
    }

    fn is_named_in(&self, reply: &[u8]) -> bool {
        self.pods.keys().any(|name| contains(reply, name))
    }

    fn redirect(&self, start: &[&str], host: &str) -> Option<String> {
        let address = match start {
            ["MOVED" | "ASK", _slot] => self.find(host.as_bytes()),
            // Valkey without shards sends a client that asks for it from a replica to the primary.
            ["REDIRECT"] => self.entry.as_ref(),
            _ => return None,
        };
        Some(match address {
            Some(Address { host, port, .. }) => format!("{} {host}:{port}", start.join(" ")),
            None => "TRYAGAIN The pod that has this key has no outside address yet".into(),
        })
    }
}
