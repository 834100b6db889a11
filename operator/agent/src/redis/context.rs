//! The state of an agent, apart from the failover protocol: its settings, its engine, its tasks and its report.

use std::path::Path;

use larder_link::LinkCredentials;
use larder_protocol::{
    backup_tasks::TaskInput,
    bootstrap::{restore::pod_restores, source::SourceInput},
    failover::AgentStatus,
    health::EngineHealth,
    launch::DATA_DIR,
    settings::SettingsState,
    shards::NodeReport,
    standby::StandbyReport,
    wire::{AgentReport, AppliedConfig, Hello, Settings, SettingsUpdate, VERSION},
};
use larder_telemetry::{differences, event};
use serde_json::json;
use tokio::sync::watch;

use super::{
    args::RedisArgs,
    backup_tasks::TaskRunner,
    bootstrap::{
        restore::{DOWNLOAD_PATH, RestoreFiles},
        source::SourceFollower,
    },
    engine::{
        acl::SystemUsers, config_check, live_config::LiveConfig, metrics::RedisScraper, supervisor::Supervisor,
        upstream::Upstream,
    },
    event::EventSender,
    settings::{cache, secret::MountedSecret},
    trace::{self, TraceTracker},
};
use crate::probes::{self, ProbeState};

pub struct AgentContext {
    pub args: RedisArgs,
    pub hello: Hello,
    pub engine: Supervisor,
    pub trace: TraceTracker,
    pub tasks: TaskRunner,
    pub events: EventSender,
    pub credentials: watch::Sender<LinkCredentials>,
    /// Each connection from the operator subscribes to this.
    pub report: watch::Sender<AgentReport>,
    probes: watch::Sender<ProbeState>,
    source: SourceFollower,
    /// Set while the group is a standby.
    standby_upstream: Option<Upstream>,
    refuses_writes: bool,
    settings: SettingsState,
    secret: MountedSecret,
}

impl AgentContext {
    pub async fn start(mut args: RedisArgs, events: EventSender) -> anyhow::Result<Self> {
        let secret = MountedSecret::read()?;
        args.ensure_own_namespace(&secret.settings.logs.namespace)?;
        let state = cache::load(Path::new(cache::PATH), &secret.settings);
        let settings = state.active();
        let mut trace = TraceTracker::default();
        trace.configure(&settings.logs, args.pod(), args.shard_in_name());
        let credentials = watch::Sender::new(secret.credentials()?);
        let applied = AppliedConfig {
            refused_at_start: config_check::remove_invalid(&mut args).await,
            ..AppliedConfig::default()
        };
        trace.log_new_refusals(&AppliedConfig::default(), &applied);

        let restores = pod_restores(settings.restoring, &args.pod_name, args.shard.is_some());
        let files = RestoreFiles::new(DATA_DIR.into(), DOWNLOAD_PATH.into(), args.persistent);
        let tasks = TaskRunner::new(restores, files, events.clone());
        let report =
            AgentReport { version: VERSION, applied, kept_volume: tasks.kept_volume, ..AgentReport::default() };
        let (users, config) = (SystemUsers::new(&secret, settings, args.shard), LiveConfig::new(settings, args.shard));
        Ok(Self {
            hello: Hello { version: VERSION, pod: Some(args.pod()) },
            engine: Supervisor::new(args.clone(), users, config, events.clone()),
            report: watch::Sender::new(report),
            probes: probes::serve::<RedisScraper>()?,
            source: SourceFollower::new(events.clone()),
            standby_upstream: None,
            refuses_writes: false,
            settings: state,
            args,
            trace,
            tasks,
            events,
            credentials,
            secret,
        })
    }

    pub fn settings(&self) -> &Settings {
        self.settings.active()
    }

    pub fn system_users(&self) -> SystemUsers {
        SystemUsers::new(&self.secret, self.settings(), self.args.shard)
    }

    fn is_operator_connected(&self) -> bool {
        self.report.receiver_count() > 0
    }

    /// Returns whether the settings were valid.
    pub fn receive_settings(&mut self, update: &SettingsUpdate) -> bool {
        let old = (update.settings != *self.settings()).then(|| json!(self.settings()));
        if !self.settings.receive_from_operator(update.settings.clone()) {
            tracing::warn!("ignored incomplete settings from the operator");
            return false;
        }
        if let Some(old) = old {
            let paths: Vec<_> = differences(&old, &json!(update.settings)).into_iter().map(|it| it.path).collect();
            let _entered = trace::span_of(update.traceparent.as_deref()).entered();
            tracing::info!(event = event::SETTINGS, json.paths = %json!(paths), "received new settings");
        }
        self.apply_settings();
        true
    }

    /// Returns whether the mounted Secret has changed.
    pub fn reload_secret(&mut self) -> bool {
        let Some(secret) = self.secret.read_if_changed() else { return false };
        let Ok(credentials) = secret.credentials() else { return false };
        self.credentials.send_replace(credentials);
        self.settings.receive_from_secret(secret.settings.clone(), self.is_operator_connected());
        self.secret = secret;
        self.apply_settings();
        true
    }

    fn apply_settings(&mut self) {
        self.trace.configure(&self.settings.active().logs, self.args.pod(), self.args.shard_in_name());
        if let Err(error) = cache::save(Path::new(cache::PATH), &self.settings) {
            tracing::warn!(%error, "cannot write {}, so a restart would begin with the mounted settings", cache::PATH);
        }
        self.configure_engine();
    }

    fn configure_engine(&self) {
        let config = LiveConfig::new(self.settings(), self.args.shard);
        self.engine
            .apply_config(self.system_users(), if self.refuses_writes { config.refusing_writes() } else { config });
    }

    /// `upstream` is `None` unless the group is a standby.
    pub fn set_standby(&mut self, upstream: Option<Upstream>, refuses_writes: bool, report: Option<StandbyReport>) {
        if std::mem::replace(&mut self.refuses_writes, refuses_writes) != refuses_writes {
            self.configure_engine();
        }
        self.standby_upstream = upstream;
        self.update_upstream();
        self.report.send_if_modified(|sent| set_if_changed(&mut sent.standby, report.as_ref()));
    }

    fn update_upstream(&self) {
        self.engine.set_upstream(self.standby_upstream.clone().unwrap_or_else(|| self.source.upstream()));
    }

    /// Call this when the settings or the Lease may have changed. `epoch` is the Lease's, once it has been read.
    pub fn update_bootstrap(&mut self, epoch: Option<u64>) {
        let Settings { restoring, force_cut_over, .. } = *self.settings();
        let following = self.settings().follows_source(self.args.shard);
        self.step_tasks(TaskInput::Update { restoring, epoch });
        self.step_source(SourceInput::Update { following, force_cut_over, epoch });
    }

    pub fn step_tasks(&mut self, input: TaskInput) {
        self.tasks.step(input, &mut self.engine);
        self.report.send_if_modified(|report| {
            let changed = !self.tasks.states().eq(&report.tasks);
            if changed {
                report.tasks = self.tasks.states().map(|(id, state)| (id.clone(), state.clone())).collect();
            }
            changed
        });
    }

    pub fn step_source(&mut self, input: SourceInput) {
        self.source.step(input, &self.trace);
        self.update_upstream();
        self.report.send_if_modified(|report| set_if_changed(&mut report.source, self.source.status()));
    }

    pub fn report_applied_config(&self, applied: AppliedConfig) {
        self.report.send_modify(|report| {
            let applied = AppliedConfig { refused_at_start: report.applied.refused_at_start.clone(), ..applied };
            self.trace.log_new_refusals(&report.applied, &applied);
            report.applied = applied;
        });
    }

    pub fn report_health(&self, health: EngineHealth) {
        self.report.send_if_modified(|report| std::mem::replace(&mut report.health, health) != report.health);
    }

    /// Updates the readiness probe, and the report to the operator.
    pub fn report_status(&self, status: AgentStatus, node: Option<&NodeReport>) {
        self.probes.send_replace(ProbeState { live: true, ready: status.ready });
        let traceparent = self.trace.started_here();
        self.report.send_if_modified(|report| {
            let changed = (&report.status, &report.traceparent) != (&status, &traceparent);
            (report.status, report.traceparent) = (status, traceparent);
            set_if_changed(&mut report.node, node) || changed
        });
    }
}

fn set_if_changed<T: Clone + PartialEq>(field: &mut Option<Box<T>>, value: Option<&T>) -> bool {
    let changed = field.as_deref() != value;
    if changed {
        *field = value.cloned().map(Box::new);
    }
    changed
}
