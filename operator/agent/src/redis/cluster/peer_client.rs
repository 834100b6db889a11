//! A connection to another pod's agent, which treats it like a connection from the operator.

use std::net::IpAddr;

use anyhow::{Result, bail};
use larder_link::{Credentials, Link};
use larder_protocol::{
    launch::AGENT_PORT,
    shards::Ask,
    wire::{Frame, Hello, Report, VERSION},
};

pub struct PeerClient {
    pub pod: String,
    pub link: Link,
}

impl PeerClient {
    pub async fn connect(address: IpAddr, credentials: &Credentials) -> Result<Self> {
        let hello = Hello { version: VERSION, pod: None };
        let (link, theirs) = Link::connect((address, AGENT_PORT).into(), credentials, &hello).await?;
        Ok(Self { pod: theirs.pod.map(|pod| pod.name).unwrap_or_default(), link })
    }

    /// The peer sends a report as soon as the connection is open, and then on each change.
    pub async fn next_report(&mut self) -> Result<Report> {
        loop {
            if let Frame::Report(report) = self.link.receive().await? {
                return Ok(*report);
            }
        }
    }

    pub async fn request(&mut self, request: Ask) -> Result<()> {
        self.link.send(&Frame::Ask(request)).await?;
        loop {
            match self.link.receive().await? {
                Frame::Answer(None) => return Ok(()),
                Frame::Answer(Some(cause)) => bail!("{} refuses: {cause}", self.pod),
                _ => {}
            }
        }
    }
}
