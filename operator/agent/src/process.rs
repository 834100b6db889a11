//! An engine's process. It cannot outlive the agent.

use std::{io, process::ExitStatus, time::Duration};

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

use crate::engine_log::EngineLog;

pub struct EngineProcess {
    pub log: EngineLog,
    child: Child,
    /// Also the ID of its process group.
    pub id: libc::pid_t,
}

impl EngineProcess {
    /// Starts the program, and writes `input` to its standard input.
    pub fn start(mut command: Command, input: String) -> anyhow::Result<Self> {
        let agent = std::process::id() as libc::pid_t;
        let die_with_agent = move || {
            // SAFETY: both calls are async-signal-safe. The second covers an agent that died before the first.
            let tied = unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) == 0 && libc::getppid() == agent };
            if tied { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        // SAFETY: the closure neither allocates nor locks.
        unsafe { command.pre_exec(die_with_agent) };
        let program = command.as_std().get_program().display().to_string();
        let (log, pipe) = EngineLog::relay().context("cannot read the engine's output")?;
        command.stdout(pipe.try_clone()?).stderr(pipe);
        let mut child = (command.stdin(std::process::Stdio::piped()).process_group(0).spawn())
            .with_context(|| format!("cannot start {program}; is this the engine's image?"))?;
        let id = child.id().context("the engine has no process ID")? as libc::pid_t;
        if let Some(mut stdin) = child.stdin.take() {
            // An engine that does not read its input has exited, which `wait` reports.
            tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });
        }
        Ok(Self { log, child, id })
    }

    /// Kills the engine and its forks. The engine executes nothing more once this returns.
    pub fn kill(&self) {
        signal(-self.id, libc::SIGKILL);
    }

    /// Safe to cancel.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait().await;
        // A fork that was saving would otherwise keep its memory, and write into the next engine's files.
        self.kill();
        status
    }

    /// Asks the engine to save and exit, and kills it if it takes too long.
    pub async fn stop(&mut self, limit: Duration) {
        signal(self.id, libc::SIGTERM);
        if tokio::time::timeout(limit, self.wait()).await.is_err() {
            tracing::warn!("the engine did not stop in {limit:?}, and is killed");
            self.kill();
        }
        self.log.last_lines().await;
    }
}

/// Raises the limit of open files as far as the container allows. The engine inherits it.
pub fn raise_open_files_limit() -> io::Result<()> {
    let files = getrlimit(Resource::Nofile);
    Ok(setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?)
}

pub fn open_files_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

pub fn signal(target: libc::pid_t, signal: libc::c_int) {
    // SAFETY: a plain system call.
    unsafe { libc::kill(target, signal) };
}
