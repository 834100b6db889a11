//! Reaching a pod of a cluster whose network this machine is not on.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Stdio};
use std::thread;

use anyhow::{Context, Result};

use super::NAMESPACE;
use crate::cluster::Cluster;

/// A `kubectl port-forward` from a free port of 127.0.0.1, which ends when this is dropped.
pub struct PortForward {
    kubectl: Child,
    pub port: u16,
}

impl PortForward {
    pub fn open(cluster: &Cluster, target: &str, remote_port: &str) -> Result<Self> {
        let kubectl = cluster
            .kubectl(NAMESPACE)?
            .args(["port-forward", "--address=127.0.0.1", target, &format!(":{remote_port}")])
            .stdout(Stdio::piped())
            .spawn()?;
        let mut forward = Self { kubectl, port: 0 };
        let mut output = BufReader::new(forward.kubectl.stdout.take().context("no pipe from kubectl")?);
        let mut announcement = String::new();
        output.read_line(&mut announcement)?;
        forward.port = local_port(&announcement).with_context(|| format!("cannot forward a port to {target}"))?;
        // kubectl prints a line for each connection, and would die of a closed pipe.
        thread::spawn(move || io::copy(&mut output, &mut io::sink()));
        Ok(forward)
    }
}

impl Drop for PortForward {
    fn drop(&mut self) {
        let _ = self.kubectl.kill().and_then(|()| self.kubectl.wait());
    }
}

fn local_port(announcement: &str) -> Option<u16> {
    announcement.strip_prefix("Forwarding from 127.0.0.1:")?.split_once(' ')?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_local_port_is_read_from_the_announcement() {
        assert_eq!(local_port("Forwarding from 127.0.0.1:40123 -> 6379\n"), Some(40123));
        assert_eq!(local_port(""), None);
    }
}
