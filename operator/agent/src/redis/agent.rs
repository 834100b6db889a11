//! What an agent has and does with shards and without: its settings, its engine, its reports and its tasks.

use std::{path::Path, process::ExitStatus, time::Duration};

use larder_link::{Credentials, listen};
use larder_protocol::{
    launch::{AGENT_PORT, DATA_DIR},
    transfer::{Task, Verb},
    wire::{Briefing, Hello, Report, Settings, Taken, VERSION},
};
use larder_telemetry::{differences, event};
use serde_json::json;
use tokio::sync::watch;

use super::{
    Args, Events, callers,
    engine::{self, Accounts, Figures, Live, Supervisor},
    memo,
    restore::{Restore, Stage},
    secrets::Secrets,
    stamp::Stamps,
    tasks::{Outcome, Tasks},
    traces::{self, Traces},
};
use crate::probes::{self, Health};

pub struct Agent {
    pub args: Args,
    pub hello: Hello,
    pub engine: Supervisor,
    pub stamps: Stamps,
    pub traces: Traces,
    pub restore: Restore,
    pub events: Events,
    /// From the mounted files or from the operator.
    pub settings: Settings,
    pub credentials: watch::Sender<Credentials>,
    pub report: watch::Sender<Report>,
    pub health: watch::Sender<Health>,
    /// As last read from the mounted files.
    secrets: Secrets,
    tasks: Tasks,
}

impl Agent {
    pub async fn start(mut args: Args, events: Events) -> anyhow::Result<Self> {
        let secrets = Secrets::read()?;
        let settings = memo::newest(Path::new(memo::PATH), &secrets.settings);
        let mut traces = Traces::default();
        traces.configure(&settings.logs, args.pod());
        let hello = Hello { version: VERSION, pod: Some(args.pod()) };
        let credentials = watch::Sender::new(secrets.credentials()?);
        let taken = Taken { refused_at_start: engine::remove_refused(&mut args).await, ..Taken::default() };
        traces.refusals(&Taken::default(), &taken);
        // A shard's other pods copy its first.
        let restoring = settings.restoring && (args.shard.is_none() || args.pod_name.ends_with("-0"));
        let restore = Restore::new(restoring, DATA_DIR.into(), super::DOWNLOAD.into(), args.persistent);
        let report = watch::Sender::new(Report { taken, kept_volume: restore.kept_volume, ..Report::default() });
        let stamps = Stamps::start(args.persistent.then(|| DATA_DIR.into()));

        let listener = listen::on_all_addresses(AGENT_PORT)?;
        tokio::spawn(callers::serve(listener, hello.clone(), credentials.subscribe(), report.clone(), events.clone()));
        let (accounts, live) = (Accounts::new(&secrets, &settings, args.shard), Live::new(&settings));
        Ok(Self {
            engine: Supervisor::new(args.clone(), accounts, live, stamps.clone(), events.clone())?,
            tasks: Tasks::new(events.clone()),
            health: probes::serve::<Figures>()?,
            args,
            hello,
            stamps,
            traces,
            restore,
            events,
            settings,
            credentials,
            report,
            secrets,
        })
    }

    pub fn accounts(&self) -> Accounts {
        Accounts::new(&self.secrets, &self.settings, self.args.shard)
    }

    pub fn has_operator(&self) -> bool {
        self.report.receiver_count() > 0
    }

    /// Gives whether it could be taken.
    pub fn hear(&mut self, briefing: &Briefing) -> bool {
        if !briefing.settings.is_sound() {
            tracing::warn!("ignored incomplete settings");
            return false;
        }
        if briefing.settings != self.settings {
            let span = traces::span(briefing.traceparent.as_ref().and_then(|text| text.parse().ok()));
            let (old, new) = (json!(self.settings), json!(briefing.settings));
            let paths: Vec<_> = differences(&old, &new).into_iter().map(|change| change.path).collect();
            span.in_scope(|| tracing::info!(event = event::SETTINGS, json.paths = %json!(paths), "took new settings"));
        }
        self.adopt(briefing.settings.clone());
        true
    }

    /// To be called about once a second. Gives whether the settings may have changed.
    pub fn do_chores(&mut self) -> bool {
        self.engine.kill_if_mute_for(Duration::from_millis(self.settings.hang_ms).max(Duration::from_secs(60)));
        let Some(secrets) = self.secrets.successor() else { return false };
        let Ok(credentials) = secrets.credentials() else { return false };
        self.credentials.send_replace(credentials);
        // The files lag behind the operator's word by up to a minute.
        let outdated = self.has_operator() || secrets.settings == self.secrets.settings;
        self.secrets = secrets;
        self.adopt(if outdated { self.settings.clone() } else { self.secrets.settings.clone() });
        true
    }

    fn adopt(&mut self, settings: Settings) {
        self.settings = settings;
        self.traces.configure(&self.settings.logs, self.args.pod());
        if let Err(error) = memo::write(Path::new(memo::PATH), &self.secrets.settings, &self.settings) {
            tracing::warn!(%error, "cannot write {}, so a restart would begin with the mounted settings", memo::PATH);
        }
        self.engine.equip(self.accounts(), Live::new(&self.settings));
    }

    pub fn report_taken(&self, taken: Taken) {
        self.report.send_modify(|report| {
            let taken = Taken { refused_at_start: report.taken.refused_at_start.clone(), ..taken };
            self.traces.refusals(&report.taken, &taken);
            report.taken = taken;
        });
    }

    /// `stage` is the restore's, when the engine was last seen to run.
    pub fn engine_ended(&mut self, ended: anyhow::Result<ExitStatus>, stage: &Stage) -> anyhow::Result<()> {
        match (ended, stage) {
            (Err(error), Stage::Placed(task)) => {
                self.restore.discard();
                self.tasks.end(task, Err(format!("the engine cannot load the file: {error:#}")));
                self.report_tasks();
            }
            (ended, _) => self.traces.engine_ended(ended?),
        }
        Ok(())
    }

    /// `epoch` is the Lease's, if that has been read.
    pub fn review_restore(&mut self, epoch: Option<u64>) {
        if self.restore.review(self.settings.restoring, epoch) {
            self.tasks.drop_restores(None);
            self.report_tasks();
        }
    }

    pub fn start_task(&mut self, task: Task) {
        if task.work.verb == Verb::Restore {
            match &self.restore.stage {
                Stage::Over => return,
                // The spec has changed, so this pod must not win the election with the old file.
                Stage::Placed(id) if *id != task.id => return self.engine.kill(),
                Stage::Placed(_) | Stage::Waiting => self.tasks.drop_restores(Some(&task.id)),
            }
        }
        self.tasks.start(task);
        self.report_tasks();
    }

    pub fn end_task(&mut self, id: &str, outcome: Outcome) {
        let found = outcome.as_ref().ok().map(Option::is_some);
        if self.tasks.end(id, outcome) == Some(Verb::Restore)
            && let Some(Err(error)) = found.map(|found| self.restore.place(id, found))
        {
            self.tasks.end(id, Err(format!("cannot put the file in place: {error}")));
        }
        self.report_tasks();
    }

    fn report_tasks(&self) {
        let tasks = self.tasks.progress();
        self.report.send_if_modified(|report| std::mem::replace(&mut report.tasks, tasks.clone()) != tasks);
    }
}
