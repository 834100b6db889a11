//! The cluster as this agent sees it, in Sentinel's terms. Each setter returns whether it changed anything.

use std::net::IpAddr;

use larder_protocol::{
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
}

impl Addressing {
    fn endpoint(&self, pod: &str, address: IpAddr) -> (String, u16) {
        match self {
            Self::Plain => (address.to_string(), REDIS_PORT),
            Self::Tls(domain) => (format!("{pod}.{domain}"), REDIS_TLS_PORT),
        }
    }

    pub fn primary_endpoint(&self, primary: &KnownPrimary) -> (String, u16) {
        self.endpoint(&primary.pod, primary.address)
    }

    pub fn engine_endpoint(&self, pod: &PodRef) -> (String, u16) {
        self.endpoint(&pod.name, pod.address)
    }
}

impl SentinelView {
    pub fn new(me: PodRef, service: String, settings: &Settings) -> Self {
        let (sentinel, password_hashes, primary, tls, peers, eligible) = Default::default();
        let mut view = Self { sentinel, password_hashes, primary, tls, me, service, peers, eligible, down: true };
        view.configure(settings);
        view
    }

    pub fn configure(&mut self, settings: &Settings) {
        (self.sentinel, self.tls) = (settings.sentinel.clone(), settings.tls.clone());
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
        Some(describe(name, addressing.primary_endpoint(primary), &primary.run, flags, more))
    }

    /// The replicas that are in sync, each with its engine's run ID.
    pub fn replicas(&self) -> impl Iterator<Item = (&PodRef, &str)> {
        let pod_of = |member: &Member| self.peers.iter().chain([&self.me]).find(|pod| pod.uid == member.uid);
        self.eligible.iter().filter_map(move |member| Some((pod_of(member)?, &*member.run_id)))
    }

    pub fn describe_replicas(&self, addressing: &Addressing) -> Vec<Reply> {
        let describe_one = |(pod, run): (&PodRef, &str)| {
            let (host, port) = addressing.primary_endpoint(self.primary.as_ref()?);
            let more = [
                ("role-reported", text("slave")),
                ("master-link-status", text(if self.down { "err" } else { "ok" })),
                ("master-host", text(host)),
                ("master-port", text(port)),
            ];
            Some(describe(&pod.name, addressing.engine_endpoint(pod), run, "slave", more))
        };
        self.replicas().filter_map(describe_one).collect()
    }

    /// Only the Service. Clients keep this list, and would wait for each pod's address after a rollout.
    pub fn describe_sentinels(&self, addressing: &Addressing) -> Reply {
        let port = if matches!(addressing, Addressing::Plain) { SENTINEL_PORT } else { SENTINEL_TLS_PORT };
        describe(&self.service, (self.service.clone(), port), &self.service, "sentinel", [])
    }
}

fn describe<const N: usize>(
    name: &str,
    (host, port): (String, u16),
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
