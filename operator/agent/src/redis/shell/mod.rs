//! The agent's main loop: events go into the node, and its actions are carried out. Nothing in it waits.

mod transfers;

use std::{path::Path, time::Duration};

use anyhow::Context;
use larder_link::{Credentials, listen};
use larder_protocol::{
    failover::{Action, Call, Identity, Input, Node, Options},
    launch::{AGENT_PORT, DATA_DIR},
    wire::{Hello, Report, Settings, Taken, VERSION},
};
use larder_telemetry::{differences, event};
use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{mpsc, watch},
    time::{MissedTickBehavior, interval, sleep},
};

use super::{
    Args, Event, Events, callers,
    clock::{self, Deadline},
    engine::{self, Accounts, Figures, Live, News, Supervisor},
    lease::Leases,
    memo,
    mesh::Mesh,
    restore::{Restore, Stage},
    secrets::Secrets,
    sentinel::{self, Topology},
    source::Follower,
    stamp::Stamps,
    tasks::Tasks,
    traces::{self, Traces},
};
use crate::probes::{self, Health};

struct Shell {
    args: Args,
    node: Node,
    engine: Supervisor,
    leases: Leases,
    mesh: Mesh,
    stamps: Stamps,
    deadline: Deadline,
    traces: Traces,
    tasks: Tasks,
    restore: Restore,
    follower: Option<Follower>,
    events: Events,
    /// As last read from the mounted files.
    secrets: Secrets,
    /// From those files or from the operator.
    settings: Settings,
    credentials: watch::Sender<Credentials>,
    report: watch::Sender<Report>,
    health: watch::Sender<Health>,
    topology: watch::Sender<Topology>,
    done: bool,
}

pub async fn run(mut args: Args) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let (events, mut inbox) = mpsc::unbounded_channel();
    let secrets = Secrets::read()?;
    let settings = memo::newest(Path::new(memo::PATH), &secrets.settings);
    let mut traces = Traces::default();
    traces.configure(&settings.logs, args.pod());
    let hello = Hello { version: VERSION, pod: Some(args.pod()) };
    let credentials = watch::Sender::new(secrets.credentials()?);
    let taken = Taken { refused_at_start: engine::remove_refused(&mut args).await, ..Taken::default() };
    traces.refusals(&Taken::default(), &taken);
    let report = watch::Sender::new(Report { taken, ..Report::default() });
    let topology = watch::Sender::new(Topology::new(args.pod(), &settings));
    let stamps = Stamps::start(args.persistent.then(|| DATA_DIR.into()));

    let listener = listen::on_all_addresses(AGENT_PORT)?;
    tokio::spawn(callers::serve(listener, hello.clone(), credentials.subscribe(), report.clone(), events.clone()));
    sentinel::serve(&topology, &args.peers)?;

    let now = clock::now();
    let boot = now.as_nanos() as u64;
    let me = Identity { pod: args.pod_name.clone(), uid: args.pod_uid.clone(), address: args.pod_ip, boot };
    let (accounts, live) = (Accounts::new(&secrets, &settings), Live::new(&settings));
    let mut shell = Shell {
        node: Node::new(now, me, options(&args, &settings)),
        leases: Leases::new(args.lease.clone(), events.clone()).context("cannot set up the API server's client")?,
        engine: Supervisor::new(args.clone(), accounts, live, stamps.clone(), events.clone())?,
        tasks: Tasks::new(events.clone()),
        restore: Restore::new(settings.restoring, DATA_DIR.into(), crate::store::DOWNLOAD.into(), args.persistent),
        follower: None,
        mesh: Mesh::new(hello, credentials.subscribe()),
        deadline: Deadline::new().context("cannot create the fence's timer")?,
        health: probes::serve::<Figures>()?,
        done: false,
        events,
        args,
        traces,
        stamps,
        secrets,
        settings,
        credentials,
        report,
        topology,
    };

    shell.report.send_modify(|report| report.kept_volume = shell.restore.kept_volume);
    let mut chores = interval(Duration::from_secs(1));
    chores.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !shell.done {
        let (now, stage) = (clock::now(), shell.restore.stage.clone());
        tokio::select! {
            // What has arrived comes before the clock: after a stall, the answers that renew the permit are waiting.
            biased;
            Some(event) = inbox.recv() => shell.handle(event)?,
            ended = shell.engine.keep_running(stage != Stage::Over), if stage != Stage::Waiting => {
                match (ended, &stage) {
                    (Err(error), Stage::Placed(task)) => shell.refuse_download(task, &error),
                    (ended, _) => shell.traces.engine_ended(ended?),
                }
                shell.step(Input::EngineExited)?;
            }
            _ = terminate.recv() => {
                shell.traces.asked_to_stop();
                shell.step(Input::Leave { by: clock::now() + shell.args.handover_time() })?;
            }
            () = sleep(shell.node.wake_at(now).saturating_sub(now)) => shell.step(Input::Tick)?,
            _ = chores.tick() => shell.do_chores()?,
        }
    }
    shell.engine.stop().await;
    shell.stamps.flushed().await;
    Ok(())
}

fn options(args: &Args, settings: &Settings) -> Options {
    Options {
        pods: settings.pods.clone(),
        fence: Duration::from_millis(settings.fence_ms),
        hang: Duration::from_millis(settings.hang_ms),
        follow_newer: args.revision == settings.revision,
    }
}

impl Shell {
    fn handle(&mut self, event: Event) -> anyhow::Result<()> {
        match event {
            Event::Input(input) => {
                // The operator sees another Lease than this node: a deleted one is better found now than in an election.
                if matches!(input, Input::Vacant { counter, .. } if self.node.record().is_some_and(|it| it.counter != counter))
                {
                    let timeout = Duration::from_millis(self.settings.fence_ms);
                    self.leases.call(Call { started: clock::now(), swap: false, timeout }, None);
                }
                self.step(input)?;
            }
            Event::Change(change) => self.traces.hear(change),
            Event::Task(task) => self.start_task(*task),
            Event::TaskEnded(id, outcome) => self.end_task(&id, outcome),
            Event::Follow(epoch, source) => self.follow(epoch, *source),
            Event::Following(following) => self.hear_of_source(following),
            Event::CaughtUp => self.cut_over(),
            Event::Met(pod) => self.mesh.meet(pod),
            Event::Briefing(briefing) if !briefing.settings.is_sound() => tracing::warn!("ignored incomplete settings"),
            Event::Briefing(briefing) => {
                self.mesh.brief(briefing.addresses.into_values());
                if briefing.settings != self.settings {
                    let span = traces::span(briefing.traceparent.and_then(|text| text.parse().ok()));
                    let (old, new) = (json!(self.settings), json!(briefing.settings));
                    let paths: Vec<_> = differences(&old, &new).into_iter().map(|change| change.path).collect();
                    span.in_scope(
                        || tracing::info!(event = event::SETTINGS, json.paths = %json!(paths), "took new settings"),
                    );
                }
                self.adopt(briefing.settings)?;
            }
            Event::Engine(number, _) if !self.engine.is_current(number) => {}
            Event::Engine(_, News::Sample(sample)) => {
                self.engine.has_answered();
                self.step(Input::Sample(sample))?;
            }
            Event::Engine(_, News::Busy) => self.step(Input::EngineBusy)?,
            Event::Engine(_, News::Taken(taken)) => self.report.send_modify(|report| {
                let taken = Taken { refused_at_start: report.taken.refused_at_start.clone(), ..taken };
                self.traces.refusals(&report.taken, &taken);
                report.taken = taken;
            }),
        }
        Ok(())
    }

    fn adopt(&mut self, settings: Settings) -> anyhow::Result<()> {
        self.settings = settings;
        self.traces.configure(&self.settings.logs, self.args.pod());
        if let Err(error) = memo::write(Path::new(memo::PATH), &self.secrets.settings, &self.settings) {
            tracing::warn!(%error, "cannot write {}, so a restart would begin with the mounted settings", memo::PATH);
        }
        self.engine.equip(Accounts::new(&self.secrets, &self.settings), Live::new(&self.settings));
        self.topology.send_modify(|topology| topology.configure(&self.settings));
        self.step(Input::Options(options(&self.args, &self.settings)))
    }

    fn do_chores(&mut self) -> anyhow::Result<()> {
        self.engine.kill_if_mute_for(Duration::from_millis(self.settings.hang_ms).max(Duration::from_secs(60)));
        self.mesh.tend(&self.settings.pods, &self.args.peers);
        self.topology.send_if_modified(|topology| topology.set_peers(self.mesh.present()));
        let Some(secrets) = Secrets::read().ok().filter(|secrets| *secrets != self.secrets) else { return Ok(()) };
        let Ok(credentials) = secrets.credentials() else { return Ok(()) };
        self.credentials.send_replace(credentials);
        // The files lag behind the operator's word by up to a minute.
        let outdated = self.report.receiver_count() > 0 || secrets.settings == self.secrets.settings;
        self.secrets = secrets;
        self.adopt(if outdated { self.settings.clone() } else { self.secrets.settings.clone() })
    }

    fn step(&mut self, input: Input) -> anyhow::Result<()> {
        let now = clock::now();
        if let Input::Beacon(beacon) = &input {
            self.topology.send_if_modified(|topology| topology.hear(beacon));
        }
        let actions = self.node.step(now, input);
        // First, since a promotion must know whether it is to take writes.
        self.review_transfers();
        for action in actions {
            self.carry_out(action)?;
        }
        let status = self.node.status(now);
        self.health.send_replace(Health { live: true, ready: status.ready });
        self.topology.send_if_modified(|topology| topology.set_record(self.node.record(), &status));
        self.traces.follow(&status, self.node.record());
        let news = (status, self.traces.news());
        self.report.send_if_modified(|report| {
            let differs = (&report.status, &report.traceparent) != (&news.0, &news.1);
            (report.status, report.traceparent) = news;
            differs
        });
        Ok(())
    }

    fn carry_out(&mut self, action: Action) -> anyhow::Result<()> {
        match action {
            Action::Deadline(at) => self.deadline.set(at).context("cannot set the fence's timer")?,
            Action::Steer(order) => self.engine.steer(order),
            Action::Sample => self.engine.sample(),
            Action::Kill => self.engine.kill(),
            Action::Stamp(position) => self.stamps.set(position),
            Action::Send(to, beacon) => {
                self.topology.send_if_modified(|topology| topology.hear(&beacon));
                self.mesh.send(to, beacon);
            }
            Action::Read(call) => self.leases.call(call, None),
            Action::Swap(call, lease) => {
                traces::span(self.traces.context()).in_scope(|| self.leases.call(call, Some(lease)))
            }
            Action::Note(note) => self.traces.note(&note),
            Action::Exit => self.done = true,
        }
        Ok(())
    }
}
