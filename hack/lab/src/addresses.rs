//! The address plan. Every lab uses the same one, since no two share a network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};

use crate::host::Host;

/// The one IP version of a lab's nodes, pods, Services and DNS.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum IpFamily {
    Ipv4,
    Ipv6,
}

impl IpFamily {
    pub(crate) fn address(self, host: Host) -> IpAddr {
        let last = match host {
            Host::ControlPlane => 1,
            Host::Node(number) => 10 + number,
        };
        match self {
            Self::Ipv4 => Ipv4Addr::new(10, 77, 0, last).into(),
            Self::Ipv6 => Ipv6Addr::new(0xfd00, 0x77, 0, 0, 0, 0, 0, last.into()).into(),
        }
    }

    /// Where pods reach a server that a test has started.
    pub fn control_plane(self) -> IpAddr {
        self.address(Host::ControlPlane)
    }

    pub(crate) fn address_with_prefix(self, host: Host) -> String {
        format!("{}/{}", self.address(host), self.choose("24", "64"))
    }

    pub(crate) fn pods_of(self, node: u8) -> String {
        self.choose(format!("10.244.{node}.0/24"), format!("fd00:244:0:{node}::/64"))
    }

    pub(crate) fn pods(self) -> &'static str {
        self.choose("10.244.0.0/16", "fd00:244::/56")
    }

    pub(crate) fn services(self) -> &'static str {
        self.choose("10.96.0.0/16", "fd00:96::/112")
    }

    pub(crate) fn choose<T>(self, ipv4: T, ipv6: T) -> T {
        match self {
            Self::Ipv4 => ipv4,
            Self::Ipv6 => ipv6,
        }
    }
}
