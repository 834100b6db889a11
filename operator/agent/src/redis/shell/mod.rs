//! The agent's main loop: events go into the node, and its actions are carried out. Nothing in it waits.

mod transfers;

use std::time::Duration;

use anyhow::Context;
use larder_protocol::{
    failover::{Action, Call, Identity, Input, Node, Options},
    wire::Settings,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{mpsc, watch},
    time::{MissedTickBehavior, interval, sleep},
};

use super::{
    Args, Event,
    agent::Agent,
    clock::{self, Deadline},
    engine::News,
    lease::Leases,
    mesh::Mesh,
    restore::Stage,
    sentinel::{self, Topology},
    source::Follower,
    traces,
};
use crate::probes::Health;

struct Shell {
    agent: Agent,
    node: Node,
    leases: Leases,
    mesh: Mesh,
    deadline: Deadline,
    follower: Option<Follower>,
    topology: watch::Sender<Topology>,
    done: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let (events, mut inbox) = mpsc::unbounded_channel();
    let agent = Agent::start(args, events.clone()).await?;
    let (args, settings) = (&agent.args, &agent.settings);
    let topology = watch::Sender::new(Topology::new(args.pod(), settings));
    sentinel::serve(&topology, &args.peers)?;

    let now = clock::now();
    let boot = now.as_nanos() as u64;
    let me = Identity { pod: args.pod_name.clone(), uid: args.pod_uid.clone(), address: args.pod_ip, boot };
    let mut shell = Shell {
        node: Node::new(now, me, options(args, settings)),
        leases: Leases::new(args.lease.clone(), events).context("cannot set up the API server's client")?,
        follower: None,
        mesh: Mesh::new(agent.hello.clone(), agent.credentials.subscribe()),
        deadline: Deadline::new().context("cannot create the fence's timer")?,
        done: false,
        agent,
        topology,
    };

    let mut chores = interval(Duration::from_secs(1));
    chores.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !shell.done {
        let (now, stage) = (clock::now(), shell.agent.restore.stage.clone());
        tokio::select! {
            // What has arrived comes before the clock: after a stall, the answers that renew the permit are waiting.
            biased;
            Some(event) = inbox.recv() => shell.handle(event)?,
            ended = shell.agent.engine.keep_running(stage != Stage::Over), if stage != Stage::Waiting => {
                shell.agent.engine_ended(ended, &stage)?;
                shell.step(Input::EngineExited)?;
            }
            _ = terminate.recv() => {
                shell.agent.traces.asked_to_stop();
                shell.step(Input::Leave { by: clock::now() + shell.agent.args.handover_time() })?;
            }
            () = sleep(shell.node.wake_at(now).saturating_sub(now)) => shell.step(Input::Tick)?,
            _ = chores.tick() => shell.do_chores()?,
        }
    }
    shell.agent.engine.stop().await;
    shell.agent.stamps.flushed().await;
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
                    let timeout = Duration::from_millis(self.agent.settings.fence_ms);
                    self.leases.call(Call { started: clock::now(), swap: false, timeout }, None);
                }
                self.step(input)?;
            }
            Event::Change(change) => self.agent.traces.hear(change),
            Event::Task(task) => self.agent.start_task(*task),
            Event::TaskEnded(id, outcome) => self.agent.end_task(&id, outcome),
            Event::Follow(epoch, source) => self.follow(epoch, *source),
            Event::Following(following) => self.hear_of_source(following),
            Event::CaughtUp => self.cut_over(),
            Event::Met(pod) => self.mesh.meet(pod),
            Event::Briefing(briefing) if self.agent.hear(&briefing) => {
                self.mesh.brief(briefing.addresses.into_values());
                self.pass_settings_on()?;
            }
            Event::Engine(number, _) if !self.agent.engine.is_current(number) => {}
            Event::Engine(_, News::Sample(sample)) => {
                self.agent.engine.note_answer();
                self.step(Input::Sample(sample))?;
            }
            Event::Engine(_, News::Busy) => self.step(Input::EngineBusy)?,
            Event::Engine(_, News::Taken(taken)) => self.agent.report_taken(taken),
            Event::Briefing(_)
            | Event::Engine(_, News::Reading(_))
            | Event::Order(_)
            | Event::Obeyed
            | Event::Moved(_) => {}
        }
        Ok(())
    }

    fn pass_settings_on(&mut self) -> anyhow::Result<()> {
        self.topology.send_modify(|topology| topology.configure(&self.agent.settings));
        self.step(Input::Options(options(&self.agent.args, &self.agent.settings)))
    }

    fn do_chores(&mut self) -> anyhow::Result<()> {
        self.mesh.tend(&self.agent.settings, &self.agent.args.peers);
        self.topology.send_if_modified(|topology| topology.set_peers(self.mesh.present()));
        if self.agent.do_chores() { self.pass_settings_on() } else { Ok(()) }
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
        self.agent.health.send_replace(Health { live: true, ready: status.ready });
        self.topology.send_if_modified(|topology| topology.set_record(self.node.record(), &status));
        self.agent.traces.follow(&status, self.node.record());
        let news = (status, self.agent.traces.news());
        self.agent.report.send_if_modified(|report| {
            let differs = (&report.status, &report.traceparent) != (&news.0, &news.1);
            (report.status, report.traceparent) = news;
            differs
        });
        Ok(())
    }

    fn carry_out(&mut self, action: Action) -> anyhow::Result<()> {
        match action {
            Action::Deadline(at) => self.deadline.set(at).context("cannot set the fence's timer")?,
            Action::Steer(order) => self.agent.engine.steer(order),
            Action::Sample => self.agent.engine.sample(),
            Action::Kill => self.agent.engine.kill(),
            Action::Stamp(position) => self.agent.stamps.set(position),
            Action::Send(to, beacon) => {
                self.topology.send_if_modified(|topology| topology.hear(&beacon));
                self.mesh.send(to, beacon);
            }
            Action::Read(call) => self.leases.call(call, None),
            Action::Swap(call, lease) => {
                traces::span(self.agent.traces.context()).in_scope(|| self.leases.call(call, Some(lease)))
            }
            Action::Note(note) => self.agent.traces.note(&note),
            Action::Exit => self.done = true,
        }
        Ok(())
    }
}
