//! Handles on processes. A handle includes the start time, so a recycled pid is not mistaken for the process.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions, pidfd_open, pidfd_send_signal, waitpid};
use serde::{Deserialize, Serialize};

/// A process of this machine. Signalling one that has ended does nothing.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Process {
    pid: i32,
    started: u64,
    boot: String,
}

impl Process {
    pub fn pid(&self) -> i32 {
        self.pid
    }

    pub fn is_running(&self) -> bool {
        Self::with_pid(self.pid).as_ref() == Some(self)
    }

    /// Sends SIGKILL.
    pub fn kill(&self) -> Result<()> {
        self.signal(Signal::KILL)
    }

    /// Sends SIGTERM.
    pub fn terminate(&self) -> Result<()> {
        self.signal(Signal::TERM)
    }

    /// Sends SIGSTOP.
    pub fn freeze(&self) -> Result<()> {
        self.signal(Signal::STOP)
    }

    /// Sends SIGCONT.
    pub fn thaw(&self) -> Result<()> {
        self.signal(Signal::CONT)
    }

    /// Its resident memory, less the files that it has mapped.
    pub fn private_bytes(&self) -> Option<u64> {
        self.memory("RssAnon:")
    }

    pub fn resident_bytes(&self) -> Option<u64> {
        self.memory("VmRSS:")
    }

    /// Its peak resident memory.
    pub fn peak_bytes(&self) -> Option<u64> {
        self.memory("VmHWM:")
    }

    /// The CPU time of its current threads, from `schedstat`, which has nanoseconds where `stat` has only ticks.
    pub fn cpu_time(&self) -> Option<Duration> {
        let used = |thread: fs::DirEntry| {
            let figures = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            figures.split(' ').next()?.parse().ok().map(Duration::from_nanos)
        };
        fs::read_dir(self.proc_path("task")).ok()?.flatten().filter_map(used).reduce(|sum, time| sum + time)
    }

    fn memory(&self, field: &str) -> Option<u64> {
        let status = fs::read_to_string(self.proc_path("status")).ok()?;
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"))?;
        Some(kib.trim().parse::<u64>().ok()? * 1024)
    }

    pub(crate) fn with_pid(pid: i32) -> Option<Self> {
        let stat = Stat::read(pid).filter(|stat| !stat.ended)?;
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        Some(Self { pid, started: stat.started, boot })
    }

    pub(crate) fn all() -> Result<impl Iterator<Item = Self>> {
        Ok(fs::read_dir("/proc")?.filter_map(|entry| Self::with_pid(entry.ok()?.file_name().to_str()?.parse().ok()?)))
    }

    pub(crate) fn proc_path(&self, file: &str) -> PathBuf {
        format!("/proc/{}/{file}", self.pid).into()
    }

    pub fn is_called(&self, name: &str) -> bool {
        // The kernel keeps the first 15 bytes of a name.
        Stat::read(self.pid).is_some_and(|stat| stat.name.bytes().eq(name.bytes().take(15)))
    }

    pub(crate) fn is_child_of(&self, parent: &Self) -> bool {
        Stat::read(self.pid).is_some_and(|stat| stat.parent == parent.pid)
    }

    /// Clears the zombie that an ended child of the caller leaves.
    pub(crate) fn reap(&self) {
        if Stat::read(self.pid).is_some_and(|stat| stat.started == self.started) {
            // It fails if the process is another's child, and then that one reaps it.
            let _ = waitpid(Pid::from_raw(self.pid), WaitOptions::NOHANG);
        }
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        let pid = Pid::from_raw(self.pid).context("0 is not a pid")?;
        // The descriptor is opened before the check, so the pid cannot change hands between check and signal.
        let sent = pidfd_open(pid, PidfdFlags::empty())
            .and_then(|pidfd| if self.is_running() { pidfd_send_signal(pidfd, signal) } else { Ok(()) });
        match sent {
            Err(error) if error != Errno::SRCH && self.is_running() => {
                Err(error).with_context(|| format!("cannot signal process {}", self.pid))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Debug, PartialEq)]
struct Stat {
    name: String,
    ended: bool,
    parent: i32,
    started: u64,
}

impl Stat {
    fn read(pid: i32) -> Option<Self> {
        Self::parse(&fs::read_to_string(format!("/proc/{pid}/stat")).ok()?)
    }

    fn parse(line: &str) -> Option<Self> {
        let (name, rest) = line.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<_> = rest.split_whitespace().collect();
        // The first thread is a zombie as soon as it ends, while the others may still hold sockets and namespaces.
        let ended = matches!(*fields.first()?, "Z" | "X") && matches!(*fields.get(17)?, "0" | "1");
        Some(Self {
            name: name.to_owned(),
            ended,
            parent: fields.get(1)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_name_may_hold_spaces_and_brackets() {
        let stat = Stat::parse("7 (a) b) S 3 7 7 0 -1 4194560 1 0 0 0 0 0 0 0 20 0 1 0 4242 1000 10");
        assert_eq!(stat, Some(Stat { name: "a) b".into(), ended: false, parent: 3, started: 4242 }));
    }

    #[test]
    fn a_recycled_pid_is_not_signalled() {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let current = Process::with_pid(child.id().try_into().unwrap()).unwrap();
        let earlier = Process { started: current.started - 1, ..current.clone() };

        earlier.kill().unwrap();
        current.terminate().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
        assert!(!current.is_running());
    }
}
