//! Starting a host's PID 1.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Stdio};
use std::{env, thread};

use anyhow::{Context, Result, anyhow};
use rustix::process::setsid;
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::Role;
use crate::cache::{CACHE_VARIABLE, cache_dir, write};
use crate::host::Host;
use crate::lab::{Lab, NAME_VARIABLE};
use crate::process::Process;
use crate::tools::Toolset;

/// A host whose namespaces exist, but which runs nothing yet. Dropping this ends it.
pub(crate) struct PendingHost(ChildStdin);

impl PendingHost {
    pub fn boot(mut self) -> Result<()> {
        self.0.write_all(b"\n").context("a host ended before it booted")
    }
}

pub(crate) fn spawn(lab: &Lab, host: Host) -> Result<PendingHost> {
    let mut path = vec![lab.bin_dir()];
    path.extend(lab.kubernetes().program_dirs()?);
    path.extend(Toolset::System.program_dirs()?);
    path.extend(["/usr/sbin", "/usr/bin", "/sbin", "/bin"].map(Into::into));
    let libraries = Toolset::System.library_dir()?;
    let log = File::create(lab.host_dir(host).join("init.log"))?;

    let mut command = Role::Init(host).command();
    command
        .env_clear()
        .env("PATH", env::join_paths(path)?)
        .envs(Toolset::iptables_variable()?)
        .env("LD_LIBRARY_PATH", libraries)
        .env("HOME", lab.host_dir(host))
        .env("KUBECONFIG", lab.kubeconfig())
        .env(NAME_VARIABLE, lab.name())
        .env(CACHE_VARIABLE, cache_dir()?)
        .current_dir(lab.host_dir(host))
        .stdin(Stdio::piped())
        .stdout(log.try_clone()?)
        .stderr(log);
    let detach = || {
        setsid()?;
        unshare(UnshareFlags::NEWNET | UnshareFlags::NEWNS | UnshareFlags::NEWUTS | UnshareFlags::NEWIPC)
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(detach) };

    // All later children of a thread that unshares its PID namespace start in the new one, so a temporary thread does
    // it.
    let mut child = thread::spawn(move || unshare(UnshareFlags::NEWPID).and_then(|()| command.spawn()))
        .join()
        .map_err(|_| anyhow!("starting {host} panicked"))?
        .context("cannot create namespaces: in a container, the lab needs it to be privileged")?;
    let process = Process::with_pid(child.id().try_into()?).with_context(|| format!("{host} ended at once"))?;
    write(&lab.init_file(host), serde_json::to_vec(&process)?)?;
    Ok(PendingHost(child.stdin.take().context("no pipe to the host")?))
}

pub(super) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: only unsharing the file descriptor table is unsound, and that flag is taken out.
    Ok(unsafe { unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}
