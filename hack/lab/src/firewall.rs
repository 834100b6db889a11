//! kube-router on every node, which enforces NetworkPolicies. Without it a lab ignores them.

use std::env;
use std::process::Command;

use anyhow::Result;

use crate::command::Run;
use crate::daemon::Daemon;
use crate::host::{Host, NODES};
use crate::lab::Lab;
use crate::tools::Toolset;

/// The prefixes of kube-router's iptables chains.
const CHAINS: [&str; 3] = ["KUBE-ROUTER-", "KUBE-POD-FW-", "KUBE-NWPLCY-"];

/// Dropping this stops kube-router and removes its rules.
pub struct Firewall {
    lab: Lab,
    routers: Vec<Daemon>,
}

impl Firewall {
    pub fn start(lab: &Lab) -> Result<Self> {
        let start = |number| {
            let host = Host::Node(number);
            let mut router = on_node(lab, host, Toolset::Router.command("kube-router")?)?;
            router.args(["--run-router=false", "--run-service-proxy=false", "--enable-cni=false", "--health-port=0"]);
            router.arg(format!("--hostname-override={host}")).arg("--kubeconfig").arg(lab.kubeconfig());
            router.arg(format!("--service-cluster-ip-range={}", lab.family()?.services()));
            Daemon::start(&mut router, &lab.host_dir(host).join("kube-router.log"))
        };
        Ok(Self { lab: lab.clone(), routers: NODES.into_iter().map(start).collect::<Result<_>>()? })
    }

    /// kube-router's own clean-up would also remove what kube-proxy needs.
    fn remove_rules(&self, host: Host) -> Result<()> {
        let tool = |name| on_node(&self.lab, host, Command::new(name));
        let rules = tool("iptables-save")?.args(["-t", "filter"]).read()?;
        let kept = rules.lines().filter(|rule| !CHAINS.iter().any(|chain| rule.contains(chain)));
        tool("iptables-restore")?.feed(&kept.flat_map(|rule| [rule, "\n"]).collect::<String>()).map(drop)
    }
}

fn on_node(lab: &Lab, host: Host, command: Command) -> Result<Command> {
    let (mut command, sets) = (lab.enter(host, command)?, [Toolset::System, Toolset::Ipset]);
    let programs = sets.map(Toolset::program_dirs).into_iter().collect::<Result<Vec<_>>>()?.concat();
    let libraries = sets.map(Toolset::library_dir).into_iter().collect::<Result<Vec<_>>>()?;
    command.envs(Toolset::iptables_variable()?);
    command.env("PATH", env::join_paths(programs)?).env("LD_LIBRARY_PATH", env::join_paths(libraries)?);
    Ok(command)
}

impl Drop for Firewall {
    fn drop(&mut self) {
        self.routers.clear();
        if let Err(error) = NODES.into_iter().try_for_each(|number| self.remove_rules(Host::Node(number))) {
            eprintln!("kube-router's rules are still in place: {error:#}");
        }
    }
}
