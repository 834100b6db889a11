//! The processes that a lab starts from the caller's own executable: each host's PID 1, and the storage helpers.

mod mounts;
mod spawn;
mod supervisor;

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::{env, fmt};

use anyhow::{Context, Result, ensure};

pub(crate) use self::spawn::spawn;
pub(crate) use self::supervisor::Service;
use crate::host::Host;
use crate::lab::Lab;
use crate::{control_plane, node, storage};

/// The first argument of a helper, in place of the executable's name.
const HELPER: &str = "larder-lab";

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Init(Host),
    Provisioner,
    Reclaimer,
}

/// Becomes one of a lab's helpers, and never returns, if this process was started as one.
///
/// A program that calls [`Lab::up`] must call this first in `main`.
pub fn run_helper_if_asked() {
    let mut args = env::args_os();
    if args.next().is_none_or(|name| name != HELPER) {
        return;
    }
    let asked = args.next().unwrap_or_default();
    let mut roles = Host::all().map(Role::Init).chain([Role::Provisioner, Role::Reclaimer]);
    let role = roles.find(|role| asked == role.to_string().as_str()).context("no such helper");
    if let Err(error) = role.and_then(Role::run) {
        eprintln!("{error:#}");
    }
    process::exit(1)
}

impl Role {
    fn command(self) -> Command {
        // Unlike the executable's path, this still works after a rebuild has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(HELPER).arg(self.to_string());
        command
    }

    fn run(self) -> Result<()> {
        let lab = Lab::named(&env::var(crate::NAME_VARIABLE)?)?;
        match self {
            Self::Init(host) => run_host(&lab, host),
            Self::Provisioner => storage::provision(&lab),
            Self::Reclaimer => storage::reclaim(&lab),
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Init(host) => host.fmt(formatter),
            Self::Provisioner => formatter.write_str("provisioner"),
            Self::Reclaimer => formatter.write_str("reclaimer"),
        }
    }
}

fn run_host(lab: &Lab, host: Host) -> Result<()> {
    // If `up` dies before it has recorded this process, the pipe closes and the process exits instead of leaking.
    ensure!(io::stdin().read(&mut [0])? == 1, "the lab was abandoned before {host} started");
    mounts::isolate(lab, host)?;
    let services = match host {
        Host::ControlPlane => control_plane::services(lab)?,
        Host::Node(number) => node::services(lab, number)?,
    };
    supervisor::supervise(&lab.host_dir(host), services)
}
