//! Keeps an engine running. Restarting it here, and not through the kubelet, lets the agent say at once that the
//! old run has stopped.

use std::{net::TcpListener, path::Path, process::ExitStatus, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use larder_protocol::{failover::Order, launch::DATA_DIR};
use tokio::{process::Command, sync::watch, task::JoinHandle, time::Instant};

use super::{
    Accounts, Live, Upstream, config,
    driver::{Driver, State, Wanted},
    live::Tuner,
    steward::Steward,
};
use crate::{
    process::Process,
    redis::{
        Args, Events, Flavor,
        stamp::{self, Stamps},
    },
};

/// After this many runs in a row that were shorter than [`STEADY`], the kubelet takes over, and shows the fault.
const SHORT_RUNS: u32 = 5;
const STEADY: Duration = Duration::from_secs(30);

pub struct Supervisor {
    args: Args,
    stamps: Stamps,
    events: Events,
    wanted: watch::Sender<Wanted>,
    /// What a detached engine follows. It never answers; a refusal would fill the engine's log.
    nowhere: TcpListener,
    run: Option<Run>,
    runs: u64,
    short_runs: u32,
}

struct Run {
    process: Process,
    driver: JoinHandle<()>,
    started: Instant,
    answered: bool,
    killed: bool,
}

impl Supervisor {
    pub fn new(args: Args, accounts: Accounts, live: Live, stamps: Stamps, events: Events) -> anyhow::Result<Self> {
        let nowhere = TcpListener::bind("127.0.0.1:0").context("cannot listen on loopback")?;
        let wanted = watch::Sender::new(Wanted {
            order: Order::default(),
            accounts,
            live: Arc::new(live),
            upstream: Upstream::Awaited,
            serving: false,
        });
        Ok(Self { args, stamps, events, wanted, nowhere, run: None, runs: 0, short_runs: 0 })
    }

    /// Starts an engine if there is none, and returns when it has ended. Safe to cancel.
    ///
    /// One that starts from a `download` keeps that file, and any end of it is an error with its last words.
    pub async fn keep_running(&mut self, download: bool) -> anyhow::Result<ExitStatus> {
        let run = match &mut self.run {
            Some(run) => run,
            None => {
                self.stamps.flushed().await;
                let run = self.start(download)?;
                self.run.insert(run)
            }
        };
        let status = run.process.wait().await?;
        run.driver.abort();
        let short_runs = if run.started.elapsed() < STEADY { self.short_runs + 1 } else { 0 };
        if download || !run.answered || short_runs >= SHORT_RUNS {
            let words = run.process.output.last_words().await;
            self.run = None;
            bail!("{} ended with {status}: {words}", self.args.engine.program("server"));
        }
        (self.run, self.short_runs) = (None, short_runs);
        Ok(status)
    }

    fn start(&mut self, download: bool) -> anyhow::Result<Run> {
        let data = Path::new(DATA_DIR);
        remove_snapshots(data, self.args.persistent || download);
        self.runs += 1;
        self.wanted.send_modify(|wanted| (wanted.order, wanted.serving) = (Order::default(), false));
        let Wanted { accounts, live, .. } = self.wanted.borrow().clone();
        let nowhere = self.nowhere.local_addr()?;
        let modules = match self.args.engine {
            Flavor::Redis => config::modules_in(Path::new(config::REDIS_MODULES)),
            Flavor::Valkey => Vec::new(),
        };
        let stored = if self.args.persistent { stamp::read(data) } else { None };
        let mut command = Command::new(self.args.engine.program("server"));
        command.arg("-").current_dir(data);
        let role = match self.args.shard {
            Some(_) => config::in_cluster(&self.args, live.tls.as_ref()).context("cannot write the certificate")?,
            None => config::detached(nowhere),
        };
        let process = Process::start(command, config::render(&self.args, &accounts, &modules, &role))?;
        let (number, events, wanted) = (self.runs, self.events.clone(), self.wanted.subscribe());
        let driver = if self.args.shard.is_some() {
            tokio::spawn(Steward { number, events, wanted, accounts, live: None, tuner: Tuner::default() }.run())
        } else {
            let (stamps, state) = (self.stamps.clone(), State::default());
            tokio::spawn(Driver { number, events, wanted, stamps, state, nowhere, stored, accounts }.run())
        };
        Ok(Run { process, driver, started: Instant::now(), answered: false, killed: false })
    }

    /// Whether news from the run with this number still counts.
    pub fn is_current(&self, number: u64) -> bool {
        number == self.runs && self.run.as_ref().is_some_and(|run| !run.killed)
    }

    pub fn note_answer(&mut self) {
        self.run.iter_mut().for_each(|run| run.answered = true);
    }

    /// The node knows of an engine only from its first answer on.
    pub fn kill_if_mute_for(&mut self, limit: Duration) {
        if self.run.as_ref().is_some_and(|run| !run.answered && run.started.elapsed() > limit) {
            tracing::warn!("the engine has not answered since its start");
            self.kill();
        }
    }

    pub fn steer(&self, order: Order) {
        self.wanted.send_modify(|wanted| wanted.order = order);
    }

    pub fn obey(&self, upstream: Upstream) {
        self.wanted.send_if_modified(|wanted| std::mem::replace(&mut wanted.upstream, upstream.clone()) != upstream);
    }

    /// In cluster mode, opens this run's ports. Gives whether they were closed.
    pub fn serve(&self) -> bool {
        self.wanted.send_if_modified(|wanted| !std::mem::replace(&mut wanted.serving, true))
    }

    pub fn sample(&self) {
        self.wanted.send_modify(|_| {});
    }

    pub fn equip(&self, accounts: Accounts, live: Live) {
        self.wanted.send_modify(|wanted| {
            wanted.accounts = accounts;
            // The driver compares these for each sample, which is quick while they are one and the same.
            if *wanted.live != live {
                wanted.live = Arc::new(live);
            }
        });
    }

    pub fn kill(&mut self) {
        if let Some(run) = &mut self.run {
            run.process.kill();
            run.driver.abort();
            run.killed = true;
        }
    }

    pub async fn stop(&mut self) {
        if let Some(run) = &mut self.run {
            run.driver.abort();
            run.process.stop(self.args.save_time()).await;
        }
    }
}

/// Removes what a killed engine left half written and, without a volume, the snapshot of an earlier full sync:
/// an engine would load that as if it were current.
fn remove_snapshots(data: &Path, keep_dump: bool) {
    for entry in std::fs::read_dir(data).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if (name.starts_with("temp-") && (name.ends_with(".rdb") || name.ends_with(".aof")))
            || (name == "dump.rdb" && !keep_dump)
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}
