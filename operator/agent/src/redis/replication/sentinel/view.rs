//! The cluster as this agent sees it, in Sentinel's terms. Each setter returns whether it changed anything.

use std::net::IpAddr;

use larder_protocol::{
    external::{Address, ExternalSettings},
    failover::{AgentState, AgentStatus, AnnouncedRole, Heartbeat},
    launch::{REDIS_PORT, REDIS_TLS_PORT, SENTINEL_PORT, SENTINEL_TLS_PORT},
    record::{LeaseRecord, Member},
    wire::{PodRef, SentinelSettings, Settings, TlsSettings},
};

use super::resp::{Reply, text};

#[derive(Clone, Debug)]
pub struct SentinelView {
    pub sentinel: Option<SentinelSettings>,
    /// The hashes of all users' passwords, since most clients send Sentinel no user name.
    pub password_hashes: Vec<String>,
    /// The last primary whose heartbeat said that it was serving.
    pub primary: Option<KnownPrimary>,
    pub tls: Option<TlsSettings>,
    pub external: Option<ExternalSettings>,
    /// No pod is known to take writes.
    pub down: bool,
    me: PodRef,
    /// The DNS name of the Sentinel Service.
    service: String,
    peers: Vec<PodRef>,
    eligible: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownPrimary {
    pub address: IpAddr,
    pod: String,
    epoch: u64,
    run: String,
}

/// The form of the pod addresses that a client is given.
#[derive(Clone, Debug, Default)]
pub enum Addressing {
    #[default]
    Plain,
    /// Host names in this domain, since no certificate contains a pod's IP address.
    Tls(String),
    /// For a client from outside the Kubernetes cluster. It is not told of a pod that has no address there.
    External,
}

/// A host and a port.
pub type Endpoint = (String, u16);

impl SentinelView {
    pub fn new(me: PodRef, service: String, settings: &Settings) -> Self {
        let (sentinel, password_hashes, primary, tls, external, peers, eligible) = Default::default();
        let mut view =
            Self { sentinel, password_hashes, primary, tls, external, me, service, peers, eligible, down: true };
        view.configure(settings);
        view
    }

    pub fn configure(&mut self, settings: &Settings) {
        (self.sentinel, self.tls) = (settings.sentinel.clone(), settings.tls.clone());
        self.external = settings.external.clone();
        let of_users = settings.users.iter().flat_map(|user| &user.password_hashes);
        self.password_hashes = settings.password_hashes.iter().chain(of_users).cloned().collect();
    }

    pub fn observe_heartbeat(&mut self, heartbeat: &Heartbeat) -> bool {
        let epoch = heartbeat.lease.as_ref().map_or(0, |view| view.record.epoch);
        let is_new = matches!(heartbeat.role, AnnouncedRole::Serving { .. })
            && self.primary.as_ref().is_none_or(|known| known.epoch < epoch);
        if is_new {
            let (pod, run) = (heartbeat.from.pod.clone(), heartbeat.from.run_id.clone());
            self.primary = Some(KnownPrimary { address: heartbeat.address, pod, epoch, run });
        }
        is_new
    }

    pub fn set_peers<'a>(&mut self, peers: impl Iterator<Item = &'a PodRef>) -> bool {
        std::mem::replace(&mut self.peers, peers.cloned().collect()) != self.peers
    }

    pub fn set_record(&mut self, record: Option<&LeaseRecord>, status: &AgentStatus) -> bool {
        let eligible = record.map_or(&[][..], |record| &record.eligible);
        let down = matches!(status.state, AgentState::Electing(_) | AgentState::Fencing)
            || self.primary.as_ref().is_none_or(|primary| primary.epoch != status.epoch);
        let changed = down != self.down || eligible != self.eligible;
        if changed {
            (self.down, self.eligible) = (down, eligible.to_vec());
        }
        changed
    }

    fn endpoint(&self, pod: &str, address: IpAddr, addressing: &Addressing) -> Option<Endpoint> {
        match addressing {
            Addressing::Plain => Some((address.to_string(), REDIS_PORT)),
            Addressing::Tls(domain) => Some((format!("{pod}.{domain}"), REDIS_TLS_PORT)),
            Addressing::External => self.external.as_ref()?.pods.get(pod).map(|it| (it.host.clone(), it.port)),
        }
    }

    pub fn primary_endpoint(&self, addressing: &Addressing) -> Option<Endpoint> {
        self.primary.as_ref().and_then(|primary| self.endpoint(&primary.pod, primary.address, addressing))
    }

    pub fn engine_endpoint(&self, pod: &PodRef, addressing: &Addressing) -> Option<Endpoint> {
        self.endpoint(&pod.name, pod.address, addressing)
    }

    pub fn describe_primary(&self, name: &str, addressing: &Addressing) -> Option<Reply> {
        let primary = self.primary.as_ref()?;
        let flags = if self.down { "master,s_down,o_down" } else { "master" };
        let more = [
            ("role-reported", text("master")),
            ("config-epoch", text(primary.epoch)),
            ("num-slaves", text(self.eligible.len())),
            ("num-other-sentinels", text(self.peers.len())),
            ("quorum", text(1)),
        ];
        Some(describe(name, self.primary_endpoint(addressing)?, &primary.run, flags, more))
    }

    /// The replicas that are in sync, each with its engine's run ID.
    pub fn replicas(&self) -> impl Iterator<Item = (&PodRef, &str)> {
        let pod_of = |member: &Member| self.peers.iter().chain([&self.me]).find(|pod| pod.uid == member.uid);
        self.eligible.iter().filter_map(move |member| Some((pod_of(member)?, &*member.run_id)))
    }

    pub fn describe_replicas(&self, addressing: &Addressing) -> Vec<Reply> {
        let describe_one = |(pod, run): (&PodRef, &str)| {
            let (host, port) = self.primary_endpoint(addressing)?;
            let more = [
                ("role-reported", text("slave")),
                ("master-link-status", text(if self.down { "err" } else { "ok" })),
                ("master-host", text(host)),
                ("master-port", text(port)),
            ];
            Some(describe(&pod.name, self.engine_endpoint(pod, addressing)?, run, "slave", more))
        };
        self.replicas().filter_map(describe_one).collect()
    }

    /// Only Services. Clients keep this list, and would wait for each pod's address after a rollout.
    pub fn describe_sentinels(&self, addressing: &Addressing) -> Vec<Reply> {
        let one = |name: &str, endpoint| describe(name, endpoint, name, "sentinel", []);
        match addressing {
            Addressing::Plain => vec![one(&self.service, (self.service.clone(), SENTINEL_PORT))],
            Addressing::Tls(_) => vec![one(&self.service, (self.service.clone(), SENTINEL_TLS_PORT))],
            Addressing::External => {
                let others = self.external.iter().flat_map(|it| &it.pods).filter(|(pod, _)| **pod != self.me.name);
                let of_pod = |(pod, it): (&String, &Address)| Some(one(pod, (it.host.clone(), it.sentinel_port?)));
                others.filter_map(of_pod).collect()
            }
        }
    }
}

fn describe<const N: usize>(
    name: &str,
    (host, port): Endpoint,
    run: &str,
    flags: &str,
    more: [(&'static str, Reply); N],
) -> Reply {
    let common =
        [("name", text(name)), ("ip", text(host)), ("port", text(port)), ("runid", text(run)), ("flags", text(flags))];
    Reply::Map(common.into_iter().chain(more).collect())
}

#[cfg(test)]
impl SentinelView {
    pub fn behind_password(password: &[u8]) -> Self {
        let sentinel = Some(SentinelSettings { master_name: "shop".into(), allow_anonymous: false });
        let settings = Settings {
            sentinel,
            password_hashes: vec![crate::redis::engine::acl::sha256(password)],
            ..Settings::default()
        };
        Self::new(
            PodRef { name: "a".into(), uid: "u".into(), address: [10, 0, 0, 1].into() },
            "sentinel".into(),
            &settings,
        )
    }
}
