//! A connection to another pod's agent, which treats it like a connection from the operator.

use std::net::IpAddr;

use anyhow::{Result, bail};
use larder_link::{Link, LinkCredentials};
use larder_protocol::{
    launch::AGENT_PORT,
    shards::MigrationRequest,
    wire::{AgentReport, Frame, Hello, VERSION},
};

pub struct PeerClient {
    pub pod: String,
    pub link: Link,
}

impl PeerClient {
    pub async fn connect(address: IpAddr, credentials: &LinkCredentials) -> Result<Self> {
        let hello = Hello { version: VERSION, pod: None };
        let (link, theirs) = Link::connect((address, AGENT_PORT).into(), credentials, &hello).await?;
        Ok(Self { pod: theirs.pod.map(|pod| pod.name).unwrap_or_default(), link })
    }

    /// The peer sends a report as soon as the connection is open, and then on each change.
    pub async fn next_report(&mut self) -> Result<AgentReport> {
        loop {
            if let Frame::Report(report) = self.link.receive().await? {
                return Ok(*report);
            }
        }
    }

    pub async fn request(&mut self, request: MigrationRequest) -> Result<()> {
        self.link.send(&Frame::MigrationRequest(request)).await?;
        loop {
            match self.link.receive().await? {
                Frame::MigrationResponse(None) => return Ok(()),
                Frame::MigrationResponse(Some(cause)) => bail!("{} refuses: {cause}", self.pod),
                _ => {}
            }
        }
    }
}
