//! A machine outside the Kubernetes cluster. It reaches the nodes and load balancers, but no pod, Service IP or cluster DNS.

use std::fs::{self, File};
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr};
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::thread::{UnshareFlags, unshare_unsafe};
use tempfile::TempDir;

use crate::addresses::IpFamily;
use crate::command::Run;
use crate::enter::on_network;
use crate::host::Host;
use crate::lab::Lab;
use crate::network::{BRIDGE, ip};
use crate::tools::Toolset;

/// The last number of the next machine's address.
static NEXT: AtomicU8 = AtomicU8::new(100);

pub struct Outside {
    lab: Lab,
    network: File,
    /// Its files of /etc.
    resolver: TempDir,
    pub address: Ipv4Addr,
    /// The last number of the next load balancer's address.
    load_balancers: AtomicU8,
}

impl Outside {
    pub fn start(lab: &Lab) -> Result<Self> {
        ensure!(lab.family()? == IpFamily::Ipv4, "a machine outside the cluster needs an IPv4 lab");
        let create = || -> Result<File> {
            // SAFETY: the file descriptor table stays shared, which is all that this function's contract concerns.
            unsafe { unshare_unsafe(UnshareFlags::NEWNET) }?;
            // Until kube-proxy knows a load balancer's address, a node would redirect it to the control plane for minutes.
            for links in ["all", "default"] {
                fs::write(format!("/proc/sys/net/ipv4/conf/{links}/accept_redirects"), "0")?;
            }
            Ok(File::open("/proc/thread-self/ns/net")?)
        };
        let network = thread::spawn(create).join().map_err(|_| anyhow!("the thread panicked"))??;
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let (address, resolver) = (Ipv4Addr::new(10, 77, 0, number), TempDir::new_in(lab.dir())?);
        fs::write(resolver.path().join("hosts"), "127.0.0.1 localhost\n")?;
        fs::write(resolver.path().join("resolv.conf"), "nameserver 127.0.0.1\n")?;
        fs::write(resolver.path().join("nsswitch.conf"), "hosts: files\n")?;
        let this = Self { lab: lab.clone(), network, resolver, address, load_balancers: 1.into() };
        let port = format!("outside{number}");
        this.ip(&[
            "link set lo up".into(),
            format!("link add eth0 type veth peer name {port} netns {}", lab.init(Host::ControlPlane)?.pid()),
            "link set eth0 up".into(),
            format!("address add {address}/24 dev eth0"),
        ])?;
        ip(lab, Host::ControlPlane, &[format!("link set {port} master {BRIDGE} up")])?;
        Ok(this)
    }

    /// Returns the address for a new load balancer. Its packets go to `node`, as with MetalLB,
    /// and kube-proxy takes them from there once a Service's status has the address.
    pub fn add_load_balancer(&self, node: u8) -> Result<IpAddr> {
        let number = self.load_balancers.fetch_add(1, Ordering::Relaxed);
        let address = Ipv4Addr::new(10, 78, self.address.octets()[3], number);
        self.add_route(address.into(), node).map(|()| address.into())
    }

    /// The range of all those addresses.
    pub(crate) fn load_balancer_range(&self) -> String {
        format!("10.78.{}.0/24", self.address.octets()[3])
    }

    pub fn add_route(&self, address: IpAddr, node: u8) -> Result<()> {
        self.ip(&[format!("route replace {address} via {}", IpFamily::Ipv4.address(Host::node(node)?))])
    }

    /// Makes a name resolve for this machine's commands.
    pub fn add_name(&self, name: &str, address: IpAddr) -> Result<()> {
        let mut hosts = File::options().append(true).open(self.resolver.path().join("hosts"))?;
        Ok(writeln!(hosts, "{address} {name}")?)
    }

    pub fn wrap_command(&self, command: Command) -> Result<Command> {
        self.lab.enter_network(self.network.try_clone()?, self.resolver.path(), command)
    }

    /// Runs `work` in a thread on this machine's network. Sockets that it opens stay there.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        on_network(&self.network, work).context("outside the cluster")
    }

    pub(crate) fn ip(&self, steps: &[String]) -> Result<()> {
        self.wrap_command(Toolset::System.command("ip")?)?
            .args(["-batch", "-"])
            .feed(&(steps.join("\n") + "\n"))
            .map(drop)
    }
}

impl Drop for Outside {
    /// A socket that is still closing would keep the network, and with it the address.
    fn drop(&mut self) {
        let _ = self.ip(&["link delete eth0".into()]);
    }
}
