//! Runs the link's tasks for as long as the settings ask for them, and passes the [`StandbyDuties`] on.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use anyhow::{Context, Result};
use larder_protocol::{
    failover::{FailoverMachine, StandbyDuties, Time},
    launch::STANDBY_PORT,
    record::in_same_group,
    source::Source,
    standby::LinkCertificate,
};
use tokio::{runtime::Handle, sync::watch, task::JoinSet};

use super::{
    connection::Peer,
    poller,
    relay::PeerRelay,
    server::Server,
    siblings::{Sibling, Siblings},
};
use crate::{
    random::random_id,
    redis::{
        context::AgentContext,
        engine::{metrics::set_source_lag, upstream::Upstream},
        tunnel::Tunnel,
    },
};

/// Dropping a `JoinSet` ends its task.
pub struct StandbyCoordinator {
    runtime: Handle,
    duties: watch::Sender<StandbyDuties>,
    peer: watch::Sender<Option<Peer>>,
    certificate: watch::Sender<LinkCertificate>,
    siblings: watch::Sender<Arc<Siblings>>,
    poller: JoinSet<()>,
    server: JoinSet<()>,
    /// With the engine's login for it.
    tunnel: Option<(Tunnel, Arc<Source>)>,
    has_lag_metric: bool,
}

impl StandbyCoordinator {
    pub fn new(runtime: Handle) -> Self {
        let (duties, peer, certificate, siblings, poller, server) = Default::default();
        Self { runtime, duties, peer, certificate, siblings, poller, server, tunnel: None, has_lag_metric: false }
    }

    /// Call this at the start, and when the settings have changed.
    pub fn configure(&mut self, context: &AgentContext) -> Result<()> {
        let (settings, _entered) = (context.settings().standby.as_ref(), self.runtime.enter());
        let peer = settings.and_then(Peer::new);
        if send_if_changed(&self.peer, peer.clone()) {
            self.poller = JoinSet::new();
            peer.map(|peer| self.poller.spawn(poller::run(peer, self.duties.subscribe(), context.events.clone())));
        }
        let Some((settings, certificate)) = settings.and_then(|it| Some((it, it.certificate.as_ref()?))) else {
            self.server = JoinSet::new();
            return Ok(());
        };
        send_if_changed(&self.certificate, certificate.clone());
        let (args, all) = (&context.args, context.settings());
        let sibling = |pod: &String| {
            let is_of = |shard: &&u32| in_same_group(pod, &format!("{}-0", args.lease_of(**shard, all)));
            let group = settings.shards.iter().find(is_of).copied().unwrap_or(0);
            (pod.clone(), Sibling { group, host_name: args.host_name(pod) })
        };
        let pods = all.pods.iter().filter(|pod| **pod != args.pod_name).map(sibling).collect();
        self.siblings.send_modify(|siblings| {
            let siblings = Arc::make_mut(siblings);
            (siblings.pods, siblings.certificate) = (pods, certificate.certificate.clone());
        });
        if self.server.is_empty() {
            let server = Server {
                pod: args.pod_name.clone(),
                group: args.shard.unwrap_or(0),
                certificate: self.certificate.subscribe(),
                siblings: self.siblings.subscribe(),
                duties: self.duties.subscribe(),
            };
            self.server.spawn(server.serve(larder_link::listen::on_all_addresses(STANDBY_PORT)?));
        }
        Ok(())
    }

    pub fn set_addresses(&self, addresses: &BTreeMap<String, IpAddr>) {
        self.siblings.send_modify(|siblings| Arc::make_mut(siblings).addresses = addresses.clone());
    }

    /// Call this after each step of the machine, and before its actions: a promotion must know whether to take writes.
    pub fn update(&mut self, context: &mut AgentContext, machine: &FailoverMachine, now: Time) -> Result<()> {
        let (duties, lag) = (machine.standby_duties(now), machine.standby_lag());
        let upstream = match machine.record().filter(|_| duties.is_copy) {
            Some(record) => Some(self.upstream(record.epoch)?),
            None => None,
        };
        context.set_standby(upstream, duties.refuses_writes, machine.standby_report());
        send_if_changed(&self.duties, duties);
        if std::mem::replace(&mut self.has_lag_metric, lag.is_some()) || lag.is_some() {
            set_source_lag(lag);
        }
        Ok(())
    }

    fn upstream(&mut self, epoch: u64) -> Result<Upstream> {
        let (tunnel, source) = match &self.tunnel {
            Some(tunnel) => tunnel,
            None => {
                let (_entered, password) = (self.runtime.enter(), random_id()?);
                let login = Source { password: password.clone().into(), ..Source::default() };
                let relay = PeerRelay {
                    password: password.into(),
                    peer: self.peer.subscribe(),
                    duties: self.duties.subscribe(),
                };
                let tunnel =
                    Tunnel::open(move |engine| relay.clone().run(engine)).context("cannot listen on loopback")?;
                self.tunnel.insert((tunnel, login.into()))
            }
        };
        Ok(Upstream::Source { epoch, address: tunnel.address, source: source.clone() })
    }

    /// An engine that is told to stop waits until its replicas have acknowledged everything, which a standby never does.
    pub async fn stop_serving(&mut self) {
        self.server.shutdown().await;
    }
}

fn send_if_changed<T: PartialEq>(sender: &watch::Sender<T>, value: T) -> bool {
    sender.send_if_modified(|current| {
        let is_changed = *current != value;
        *current = value;
        is_changed
    })
}
