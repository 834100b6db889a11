//! A slow network between two labs. Each reaches the other's load balancers through a gateway, and nothing else.
//!
//! The labs have the same addresses, so the gateways translate them. vde's wirefilter adds the delay, since a kernel may lack
//! netem.

use std::fs;
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::addresses::IpFamily;
use crate::command::Run;
use crate::host::{Host, NODES};
use crate::lab::Lab;
use crate::network::ip;
use crate::outside::Outside;
use crate::tools::Toolset;
use crate::wait::wait_for;

const TAP: &str = "wan";
/// The gateways have the first two addresses in it.
const SUBNET: &str = "10.79.0";
const START_LIMIT: Duration = Duration::from_secs(10);

pub struct Wan {
    pub gateways: [Outside; 2],
    /// vde_switch and wirefilter. Each would end if its standard input were closed.
    programs: Vec<Child>,
    _sockets: TempDir,
}

impl Wan {
    /// `delay` applies to each direction.
    pub fn connect(labs: [&Lab; 2], delay: Duration) -> Result<Self> {
        let (gateways, sockets) = ([Outside::start(labs[0])?, Outside::start(labs[1])?], TempDir::new()?);
        let hub = sockets.path().join("hub").display().to_string();
        let mut this = Self { gateways, programs: Vec::new(), _sockets: sockets };
        this.start(0, "vde_switch", &["--hub", "--tap", TAP, "--sock", &hub])?;
        wait_for("vde_switch to listen", START_LIMIT, || Ok(fs::metadata(format!("{hub}/ctl"))?))?;
        this.start(1, "wirefilter", &["-v", &format!("{hub}:tap://{TAP}"), "-d", &delay.as_millis().to_string()])?;
        for (side, lab) in labs.into_iter().enumerate() {
            this.route(side, lab)?;
        }
        Ok(this)
    }

    fn start(&mut self, side: usize, program: &str, arguments: &[&str]) -> Result<()> {
        let mut command = self.gateways[side].wrap_command(Toolset::Vde.command(program)?)?;
        command.env("VDEPLUGIN_PATH", Toolset::Vde.library_dir()?.join("vdeplug")).args(arguments);
        self.programs.push(command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?);
        Ok(())
    }

    fn route(&self, side: usize, lab: &Lab) -> Result<()> {
        let (gateway, remote) = (&self.gateways[side], self.gateways[1 - side].load_balancer_range());
        wait_for("the tap device", START_LIMIT, || gateway.ip(&[format!("link set {TAP} up")]))?;
        let to_pods = |node| {
            format!("route add {} via {}", IpFamily::Ipv4.pods_of(node), IpFamily::Ipv4.address(Host::Node(node)))
        };
        gateway.ip(&NODES.map(to_pods))?;
        gateway.ip(&[
            format!("address add {SUBNET}.{}/24 dev {TAP}", side + 1),
            format!("route add {remote} via {SUBNET}.{}", 2 - side),
        ])?;
        gateway.run(|| fs::write("/proc/sys/net/ipv4/ip_forward", "1"))??;
        iptables(gateway, &["-t", "nat", "-A", "POSTROUTING", "-o", TAP, "-j", "MASQUERADE"])?;
        let routes =
            [remote, format!("{SUBNET}.0/24")].map(|range| format!("route replace {range} via {}", gateway.address));
        NODES.into_iter().try_for_each(|node| ip(lab, Host::Node(node), &routes))
    }

    /// Drops every packet, or stops doing so. Neither side is told.
    pub fn set_cut(&self, is_cut: bool) -> Result<()> {
        iptables(&self.gateways[0], &["-P", "FORWARD", if is_cut { "DROP" } else { "ACCEPT" }])
    }

    /// The bytes that have gone from this side to the other.
    pub fn bytes_sent_by(&self, side: usize) -> Result<u64> {
        let devices = self.gateways[side].run(|| fs::read_to_string("/proc/thread-self/net/dev"))??;
        let counters = Vec::from_iter(
            devices.lines().filter_map(|line| line.trim().strip_prefix(TAP)).flat_map(str::split_whitespace),
        );
        ensure!(counters.len() > 9, "the gateway has no device {TAP}");
        Ok(counters[9].parse()?)
    }
}

impl Drop for Wan {
    fn drop(&mut self) {
        for program in &mut self.programs {
            let _ = program.kill().and_then(|()| program.wait());
        }
    }
}

fn iptables(gateway: &Outside, arguments: &[&str]) -> Result<()> {
    let mut command = gateway.wrap_command(Toolset::System.command("iptables")?)?;
    command.envs(Toolset::iptables_variable()?).args(arguments).read().map(drop)
}
