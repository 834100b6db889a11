//! Answers for the agents of the pods on simulated nodes, with the real protocol and each cache's own certificate. They elect
//! the first pod, and report each setting as applied and each backup as taken.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant, UNIX_EPOCH},
};

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Pod, Secret},
};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use larder_link::{Link, LinkCredentials, listen};
use larder_protocol::{
    backup::{BackupFile, TaskState},
    failover::{AgentState, AgentStatus, EngineVersion},
    launch::{AGENT_PORT, secret},
    record::{AGENT_MANAGER, ANNOTATION, LeaseRecord, Member, PromotionReason, Takeover},
    wire::{AgentReport, AppliedConfig, Frame, Hello, PodRef, VERSION},
};
use serde_json::json;
use tokio::{
    net::TcpStream,
    runtime::Runtime,
    sync::{OnceCell, watch},
    time::sleep,
};

pub const PODS: usize = 3;
const WRITES_AT_ONCE: usize = 16;

pub struct SimulatedAgents {
    runtime: Runtime,
    shared: Arc<Shared>,
}

struct Shared {
    client: Client,
    /// By namespace, and by the name of the Lease.
    caches: Mutex<BTreeMap<(String, String), Arc<Cache>>>,
    pods: Mutex<HashMap<IpAddr, (PodRef, Arc<Cache>)>>,
    /// When each pod's latest link got its first settings.
    served: Mutex<HashMap<IpAddr, Instant>>,
}

struct Cache {
    namespace: String,
    base: String,
    members: Mutex<Vec<Member>>,
    credentials: OnceCell<LinkCredentials>,
    live_revision: Mutex<String>,
    record: watch::Sender<LeaseRecord>,
}

/// The primary that a cache's status should name.
pub struct NewPrimary {
    pub namespace: String,
    pub pod: String,
}

impl SimulatedAgents {
    pub fn start() -> Self {
        let runtime = Runtime::new().unwrap();
        let (caches, pods, served) = Default::default();
        let shared =
            Arc::new(Shared { client: runtime.block_on(Client::try_default()).unwrap(), caches, pods, served });
        runtime.spawn(shared.clone().watch_pods());
        let server = shared.clone();
        runtime.spawn(async move {
            let listener = listen::on_all_addresses(AGENT_PORT).unwrap();
            loop {
                tokio::spawn(server.clone().serve(listen::accept(&listener).await));
            }
        });
        Self { runtime, shared }
    }

    /// How many pods have been given their settings over a link that is newer than `time`.
    pub fn served_since(&self, time: Instant) -> usize {
        self.shared.served.lock().unwrap().values().filter(|at| **at > time).count()
    }

    /// Lets the next pod take over in every tenth cache.
    pub fn fail_over_a_tenth(&self) -> Vec<NewPrimary> {
        let caches = Vec::from_iter(self.shared.caches.lock().unwrap().values().step_by(10).cloned());
        let elect = async |cache: Arc<Cache>| NewPrimary {
            pod: self.shared.elect(&cache).await,
            namespace: cache.namespace.clone(),
        };
        self.runtime.block_on(stream::iter(caches).map(elect).buffered(WRITES_AT_ONCE).collect())
    }
}

impl Shared {
    async fn watch_pods(self: Arc<Self>) {
        let config = watcher::Config::default().labels("cache.larder.dev/kind=RedisCluster");
        let mut pods =
            watcher(Api::<Pod>::all(self.client.clone()), config).default_backoff().applied_objects().boxed();
        while let Some(pod) = pods.next().await {
            if let Some(complete) = pod.ok().and_then(|pod| self.add(&pod)) {
                let this = self.clone();
                tokio::spawn(async move { this.elect(&complete).await });
            }
        }
    }

    /// Returns the pod's cache, if this is its last pod to start.
    fn add(&self, pod: &Pod) -> Option<Arc<Cache>> {
        pod.spec.as_ref()?.node_name.as_ref().filter(|node| node.starts_with("simulated"))?;
        let (name, uid, address) = (pod.name_any(), pod.uid()?, pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?);
        let (namespace, base) = (pod.namespace()?, name.rsplit_once('-')?.0.to_owned());
        let mut caches = self.caches.lock().unwrap();
        let cache = caches.entry((namespace.clone(), base.clone())).or_insert_with(|| {
            let (members, credentials, live_revision, record) = Default::default();
            Cache { namespace, base, members, credentials, live_revision, record }.into()
        });
        let me = PodRef { name: name.clone(), uid: uid.clone(), address };
        self.pods.lock().unwrap().insert(address, (me, cache.clone())).is_none().then_some(())?;
        let mut members = cache.members.lock().unwrap();
        members.push(Member { pod: name, run_id: format!("{uid:-<40}"), uid });
        members.sort();
        (members.len() == PODS).then(|| cache.clone())
    }

    /// Makes the two writes of a real election, and returns the new primary.
    async fn elect(&self, cache: &Cache) -> String {
        let (before, mut eligible) = (cache.record.borrow().clone(), cache.members.lock().unwrap().clone());
        let holder = eligible.remove(before.epoch as usize % PODS);
        let established = LeaseRecord {
            counter: before.counter + 2,
            epoch: before.epoch + 1,
            holder: Some(holder.clone()),
            eligible,
            gated: true,
            lossless: before.epoch > 0,
            reason: Some(if before.epoch == 0 { PromotionReason::Start } else { PromotionReason::Stopped }),
            claimed_at: UNIX_EPOCH.elapsed().ok().map(|time| time.as_secs()),
            previous_holder: before.holder_pod().map(String::from),
            ..LeaseRecord::default()
        };
        let takeover = Some(Takeover { previous_members: before.members().cloned().collect(), wait_ms: 0 });
        let claim = LeaseRecord { counter: before.counter + 1, eligible: Vec::new(), takeover, ..established.clone() };
        let leases = Api::<Lease>::namespaced(self.client.clone(), &cache.namespace);
        let params = PatchParams { field_manager: Some(AGENT_MANAGER.into()), ..PatchParams::default() };
        for record in [claim, established] {
            let spec = json!({"holderIdentity": holder.pod, "leaseTransitions": record.epoch});
            let patch = json!({"metadata": {"annotations": {ANNOTATION: record.to_annotation()}}, "spec": spec});
            while leases.patch(&cache.base, &params, &Patch::Merge(&patch)).await.is_err() {
                sleep(Duration::from_secs(1)).await;
            }
            cache.record.send_replace(record);
        }
        holder.pod
    }

    async fn serve(self: Arc<Self>, socket: TcpStream) -> Result<()> {
        let address = socket.local_addr()?.ip().to_canonical();
        let (me, cache) = self.pods.lock().unwrap().get(&address).cloned().context("the pod is not known yet")?;
        let credentials = cache.credentials.get_or_try_init(|| self.read_credentials(&cache)).await?;
        let (mut link, _) =
            Link::accept(socket, credentials, &Hello { version: VERSION, pod: Some(me.clone()) }).await?;
        let (mut records, mut sent, mut is_served, mut tasks) =
            (cache.record.subscribe(), None, false, BTreeMap::new());
        loop {
            let revision = cache.live_revision.lock().unwrap().clone();
            let report = AgentReport { tasks: tasks.clone(), ..report(&me, &records.borrow_and_update(), revision) };
            if sent.replace(report.clone()).as_ref() != Some(&report) {
                link.send(&Frame::Report(report.into())).await?;
            }
            tokio::select! {
                _ = records.changed() => {}
                frame = link.receive() => match frame? {
                    Frame::Settings(update) => {
                        *cache.live_revision.lock().unwrap() = update.settings.live_revision;
                        if !std::mem::replace(&mut is_served, true) {
                            self.served.lock().unwrap().insert(address, Instant::now());
                        }
                    }
                    Frame::Task(task) => _ = tasks.insert(task.id, TaskState::Done(Some(backup_file()))),
                    _ => {}
                }
            }
        }
    }

    async fn read_credentials(&self, cache: &Cache) -> Result<LinkCredentials> {
        let secrets = Api::<Secret>::namespaced(self.client.clone(), &cache.namespace);
        let data = secrets.get(&format!("{}-system", cache.base)).await?.data.unwrap_or_default();
        Ok(LinkCredentials::from_pem(&data[secret::CERTIFICATE].0, &data[secret::KEY].0)?)
    }
}

fn backup_file() -> BackupFile {
    BackupFile { name: "dump.rdb".into(), bytes: 88, sha256: "0".repeat(64), taken_at: None, shard: None }
}

fn report(me: &PodRef, record: &LeaseRecord, live_revision: String) -> AgentReport {
    let state = match record.holder_pod() {
        None => AgentState::Starting,
        Some(holder) if holder == me.name => AgentState::Primary,
        Some(_) => AgentState::Replica,
    };
    let (epoch, version) = (record.epoch, EngineVersion { major: 9, minor: 1 });
    let status = AgentStatus { state, epoch, version, ready: epoch > 0, reaches_api: true, ..AgentStatus::default() };
    let applied = AppliedConfig { live_revision, ..AppliedConfig::default() };
    AgentReport { version: VERSION, status, applied, ..AgentReport::default() }
}
