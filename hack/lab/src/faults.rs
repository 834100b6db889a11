//! Fault injection: network partitions, and outages of the API server.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::cache::{ignore_missing, write};
use crate::control_plane::{self, API_SERVER};
use crate::host::Host;
use crate::lab::Lab;
use crate::network;
use crate::process::Process;
use crate::wait::wait_for;

impl Lab {
    /// Drops all traffic between a node and the rest of the lab. Traffic within the node still flows.
    pub fn cut(&self, node: u8) -> Result<()> {
        network::set_bridged(self, Host::node(node)?, false)
    }

    /// Undoes [`Lab::cut`].
    pub fn heal(&self, node: u8) -> Result<()> {
        network::set_bridged(self, Host::node(node)?, true)
    }

    /// Kills the API server, and keeps it down until [`Lab::start_api_server`].
    pub fn stop_api_server(&self) -> Result<()> {
        let init = self.init(Host::ControlPlane)?;
        ignore_missing(fs::remove_file(control_plane::api_server_marker(self)))?;
        wait_for("the API server to end", Duration::from_secs(30), || {
            let server = Process::all()?.find(|process| process.is_child_of(&init) && process.is_called(API_SERVER));
            server.iter().try_for_each(Process::kill)?;
            ensure!(server.is_none(), "it is still running");
            Ok(())
        })
    }

    /// Starts the API server if it is down, and waits until it is ready.
    pub fn start_api_server(&self) -> Result<()> {
        self.init(Host::ControlPlane)?;
        write(&control_plane::api_server_marker(self), "")?;
        control_plane::wait_until_ready(self)
    }
}
