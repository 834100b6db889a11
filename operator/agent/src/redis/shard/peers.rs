//! Calls to the agents of other pods, which take them as they take the operator's.

use std::net::IpAddr;

use anyhow::{Result, bail};
use larder_link::{Credentials, Link};
use larder_protocol::{
    launch::AGENT_PORT,
    shards::Ask,
    wire::{Frame, Hello, Report, VERSION},
};

#[derive(Clone)]
pub struct Peers(pub Credentials);

pub struct Call {
    pub pod: String,
    pub link: Link,
}

impl Peers {
    pub async fn call(&self, address: IpAddr) -> Result<Call> {
        let hello = Hello { version: VERSION, pod: None };
        let (link, theirs) = Link::connect((address, AGENT_PORT).into(), &self.0, &hello).await?;
        Ok(Call { pod: theirs.pod.map(|pod| pod.name).unwrap_or_default(), link })
    }
}

impl Call {
    /// The first is sent at once.
    pub async fn next_report(&mut self) -> Result<Report> {
        loop {
            if let Frame::Report(report) = self.link.receive().await? {
                return Ok(*report);
            }
        }
    }

    pub async fn ask(&mut self, ask: Ask) -> Result<()> {
        self.link.send(&Frame::Ask(ask)).await?;
        loop {
            match self.link.receive().await? {
                Frame::Answer(None) => return Ok(()),
                Frame::Answer(Some(cause)) => bail!("{} refuses: {cause}", self.pod),
                _ => {}
            }
        }
    }
}
