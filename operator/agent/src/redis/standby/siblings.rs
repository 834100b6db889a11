//! Reaches the cache's other pods for the peer, which has only one address for them all.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::{FutureExt, future::select_ok};
use larder_protocol::{
    launch::STANDBY_PORT,
    standby::{GroupStatus, LinkRequest, LinkResponse},
};
use tokio::{net::lookup_host, time::timeout};

use super::connection::Connection;
use crate::redis::tls;

/// Well below the time that the peer waits.
const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Siblings {
    /// By name, without this pod.
    pub pods: BTreeMap<String, Sibling>,
    /// As the operator last gave them.
    pub addresses: BTreeMap<String, IpAddr>,
    /// The one that they all serve.
    pub certificate: String,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Sibling {
    pub group: u32,
    pub host_name: String,
}

impl Siblings {
    pub async fn connect(&self, pod: &str) -> Result<Connection> {
        let Sibling { host_name, .. } = self.pods.get(pod).context("the cache has no such pod")?;
        let open = async |address: IpAddr| {
            let stream = tls::connect_to_sibling((address, STANDBY_PORT).into(), Some(&self.certificate)).await?;
            Connection::welcomed(stream).await
        };
        let known = self.addresses.get(pod).copied();
        // The operator may be away, and DNS may lag.
        let by_operator = async { open(known.context("the pod's address is not known")?).await };
        let by_name = async {
            let found = lookup_host((&**host_name, STANDBY_PORT)).await?.next().context("the pod has no address")?.ip();
            ensure!(Some(found) != known, "the pod does not answer");
            open(found).await
        };
        Ok(timeout(TIMEOUT, select_ok([by_operator.boxed(), by_name.boxed()])).await??.0)
    }

    /// Asks over the connection that `last` led to the group's holder, or else asks all of its pods.
    pub async fn status(&self, group: u32, last: Option<Connection>) -> Option<(Connection, GroupStatus)> {
        if let Some(connection) = last
            && let Ok(Ok(answer)) = timeout(TIMEOUT / 2, ask(connection, group)).await
        {
            return Some(answer);
        }
        let pods = self.pods.iter().filter(|(_, pod)| pod.group == group);
        let asks =
            Vec::from_iter(pods.map(|(pod, _)| async move { ask(self.connect(pod).await?, group).await }.boxed()));
        if asks.is_empty() { None } else { Some(timeout(TIMEOUT, select_ok(asks)).await.ok()?.ok()?.0) }
    }
}

async fn ask(mut pod: Connection, group: u32) -> Result<(Connection, GroupStatus)> {
    match pod.ask(&LinkRequest::Status(vec![group])).await? {
        LinkResponse::Status(mut view) => Ok((pod, view.remove(&group).context("it is not the holder")?)),
        _ => bail!("it answers with something other than its status"),
    }
}
