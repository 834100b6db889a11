//! The loop of a host's PID 1: keep the services running, and reap orphans.

use std::fmt::Display;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, WaitOptions, wait};

use super::Role;

const TICK: Duration = Duration::from_millis(100);
const TIME_BETWEEN_STARTS: Duration = Duration::from_secs(2);

/// A program that a host keeps running.
pub(crate) struct Service {
    name: String,
    command: Command,
    required_file: Option<PathBuf>,
    pid: Option<Pid>,
    last_start: Option<Instant>,
}

impl Service {
    pub fn new(program: &str) -> Self {
        Self {
            name: program.to_owned(),
            command: Command::new(program),
            required_file: None,
            pid: None,
            last_start: None,
        }
    }

    pub fn helper(role: Role) -> Self {
        Self { command: role.command(), ..Self::new(&role.to_string()) }
    }

    pub fn arg(mut self, arg: impl Display) -> Self {
        self.command.arg(arg.to_string());
        self
    }

    pub fn flag(self, name: &str, value: impl Display) -> Self {
        self.arg(format!("--{name}={value}"))
    }

    /// Starts the service only while `file` exists.
    pub fn only_if_exists(self, file: PathBuf) -> Self {
        Self { required_file: Some(file), ..self }
    }

    fn is_due(&self) -> bool {
        self.pid.is_none()
            && self.last_start.is_none_or(|start| start.elapsed() >= TIME_BETWEEN_STARTS)
            && self.required_file.as_deref().is_none_or(Path::exists)
    }

    fn start(&mut self, logs: &Path) -> Result<()> {
        let log = File::options().create(true).append(true).open(logs.join(format!("{}.log", self.name)))?;
        let child = self.command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
        self.pid = Some(Pid::from_child(&child.with_context(|| format!("cannot start {}", self.name))?));
        self.last_start = Some(Instant::now());
        Ok(())
    }
}

pub(super) fn supervise(logs: &Path, mut services: Vec<Service>) -> Result<()> {
    loop {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if let Some(service) = services.iter_mut().find(|service| service.pid == Some(pid)) {
                eprintln!("{} ended: {status:?}", service.name);
                service.pid = None;
            }
        }
        for service in services.iter_mut().filter(|service| service.is_due()) {
            service.start(logs)?;
        }
        sleep(TICK);
    }
}
