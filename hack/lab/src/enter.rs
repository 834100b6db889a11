//! Running commands and threads on a lab's network.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io, thread};

use anyhow::{Context, Result, anyhow};
use rustix::mount::{MountPropagationFlags, mount_bind, mount_change};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

use crate::cache::{CACHE_VARIABLE, cache_dir};
use crate::dns;
use crate::host::Host;
use crate::lab::{Lab, NAME_VARIABLE};

/// These are unset for commands in a lab: a proxy and a lab cannot reach each other.
const PROXY_VARIABLES: [&str; 6] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];

impl Lab {
    /// A command on the control plane's network, with cluster DNS, KUBECONFIG, and the lab's clients on PATH.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        self.enter(Host::ControlPlane, Command::new(program))
    }

    /// Like [`Lab::command`], on a node's network. Its Services and names keep working while the node is cut off.
    pub fn command_on_node(&self, node: u8, program: impl AsRef<OsStr>) -> Result<Command> {
        self.enter(Host::node(node)?, Command::new(program))
    }

    /// Makes a prepared command run as [`Lab::command`] would.
    pub fn wrap_command(&self, command: Command) -> Result<Command> {
        self.enter(Host::ControlPlane, command)
    }

    /// Runs `work` in a thread on a node's network. Sockets that it opens stay there, wherever they are used later.
    ///
    /// Names are still looked up at the control plane: resolve them before the node is cut off.
    pub fn on_node<T: Send>(&self, node: u8, work: impl FnOnce() -> T + Send) -> Result<T> {
        self.on_host(Host::node(node)?, work)
    }

    /// Like [`Lab::on_node`], on the control plane's network.
    pub fn on_control_plane<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        self.on_host(Host::ControlPlane, work)
    }

    /// Moves the calling thread, and the threads that it starts from now on, to a node's network.
    pub fn move_thread_to_node(&self, node: u8) -> Result<()> {
        self.move_thread(Host::node(node)?)
    }

    pub(crate) fn on_host<T: Send>(&self, host: Host, work: impl FnOnce() -> T + Send) -> Result<T> {
        on_network(&self.open_network(host)?, work).with_context(|| format!("on {host}"))
    }

    pub(crate) fn network(&self, host: Host) -> Result<PathBuf> {
        Ok(self.init(host)?.proc_path("ns/net"))
    }

    pub(crate) fn enter(&self, host: Host, command: Command) -> Result<Command> {
        self.enter_network(self.open_network(host)?, &dns::resolver_dir(self, host), command)
    }

    /// `resolver` is the folder with the files that replace those of /etc.
    pub(crate) fn enter_network(&self, network: File, resolver: &Path, mut command: Command) -> Result<Command> {
        let inherited = env::var_os("PATH").unwrap_or_default();
        command
            .env("PATH", env::join_paths([self.bin_dir()].into_iter().chain(env::split_paths(&inherited)))?)
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.dir().join("kubectl-cache"))
            .env(NAME_VARIABLE, self.name())
            .env(CACHE_VARIABLE, cache_dir()?);
        for variable in PROXY_VARIABLES {
            command.env_remove(variable);
        }

        let mut binds = Vec::new();
        for name in dns::RESOLVER_FILES {
            let target = Path::new("/etc").join(name);
            if target.exists() {
                binds.push((c_path(resolver.join(name))?, c_path(target)?));
            }
        }
        let enter = move || -> io::Result<()> {
            join(&network)?;
            // SAFETY: the file descriptor table stays shared, which is all that this function's contract concerns.
            unsafe { unshare_unsafe(UnshareFlags::NEWNS) }?;
            mount_change(c"/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
            Ok(binds.iter().try_for_each(|(source, target)| mount_bind(source.as_c_str(), target.as_c_str()))?)
        };
        // SAFETY: the closure makes system calls on values prepared above. It neither allocates nor locks.
        unsafe { command.pre_exec(enter) };
        Ok(command)
    }

    fn move_thread(&self, host: Host) -> Result<()> {
        join(&self.open_network(host)?).with_context(|| format!("cannot enter the network of {host}"))
    }

    fn open_network(&self, host: Host) -> Result<File> {
        File::open(self.network(host)?).with_context(|| format!("cannot open the network of {host}, which needs root"))
    }
}

pub(crate) fn on_network<T: Send>(network: &File, work: impl FnOnce() -> T + Send) -> Result<T> {
    let outcome = thread::scope(|scope| scope.spawn(|| join(network).map(|()| work())).join());
    outcome.map_err(|_| anyhow!("the thread panicked"))?.context("cannot enter the network")
}

fn join(network: &File) -> io::Result<()> {
    Ok(move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?)
}

fn c_path(path: PathBuf) -> Result<CString> {
    Ok(CString::new(path.into_os_string().into_vec())?)
}
