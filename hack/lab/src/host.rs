//! The machines that a lab simulates.

use std::fmt;

use anyhow::{Result, ensure};

/// The numbers of the nodes: node N is called `nodeN`, and is in `zoneN`.
pub const NODES: [u8; 3] = [1, 2, 3];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Host {
    ControlPlane,
    Node(u8),
}

impl Host {
    pub fn node(number: u8) -> Result<Self> {
        ensure!(NODES.contains(&number), "there is no node {number}: the nodes are 1 to {}", NODES.len());
        Ok(Self::Node(number))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        [Self::ControlPlane].into_iter().chain(NODES.map(Self::Node))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::ControlPlane => formatter.write_str("control-plane"),
            Self::Node(number) => write!(formatter, "node{number}"),
        }
    }
}
