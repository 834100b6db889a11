//! The links and routes between hosts: a bridge in the control plane's namespace, with a port for each node.

use std::fs;

use anyhow::{Context, Result};

use crate::command::Run;
use crate::control_plane;
use crate::host::{Host, NODES};
use crate::init::Service;
use crate::lab::Lab;
use crate::tools::Toolset;

pub(crate) const BRIDGE: &str = "br0";

pub(crate) fn connect(lab: &Lab) -> Result<()> {
    let family = lab.family()?;
    let route_to_pods = |node| format!("route add {} via {}", family.pods_of(node), family.address(Host::Node(node)));
    let everywhere = family.choose("0.0.0.0/0", "::/0");
    for host in Host::all() {
        set_sysctls(lab, host)?;
    }

    let mut steps = vec![
        "link set lo up".to_owned(),
        // Without a MAC address of its own a bridge borrows a port's, and loses it when that node is cut off.
        format!("link add {BRIDGE} address 02:00:00:00:77:01 up type bridge mcast_snooping 0"),
        format!("address add {} dev {BRIDGE}", family.address_with_prefix(Host::ControlPlane)),
        // It leads nowhere, but a packet to a Service needs some route before kube-proxy's rules see it.
        format!("route add {everywhere} dev {BRIDGE}"),
    ];
    for node in NODES {
        let host = Host::Node(node);
        steps.push(format!("link add {host} type veth peer name eth0 netns {}", lab.init(host)?.pid()));
        // With ARP on, a port that is off the bridge would still answer for the control plane.
        steps.push(format!("link set {host} arp off master {BRIDGE} up"));
        steps.push(route_to_pods(node));
    }
    ip(lab, Host::ControlPlane, &steps)?;

    for node in NODES {
        let mut steps = vec![
            "link set lo up".to_owned(),
            "link set eth0 up".to_owned(),
            format!("address add {} dev eth0", family.address_with_prefix(Host::Node(node))),
            format!("route add {everywhere} via {}", family.address(Host::ControlPlane)),
        ];
        steps.extend(NODES.into_iter().filter(|&peer| peer != node).map(route_to_pods));
        ip(lab, Host::Node(node), &steps)?;
    }
    Ok(())
}

/// Takes a node's port off the bridge, or puts it back. The link stays up, so the node is told nothing.
pub(crate) fn set_bridged(lab: &Lab, node: Host, bridged: bool) -> Result<()> {
    let master = if bridged { format!("master {BRIDGE}") } else { "nomaster".to_owned() };
    ip(lab, Host::ControlPlane, &[format!("link set {node} {master}")])
}

/// kube-proxy, running under the given node's name.
pub(crate) fn proxy(lab: &Lab, node: Host) -> Result<Service> {
    Ok(Service::new("kube-proxy")
        .flag("kubeconfig", lab.kubeconfig().display())
        .flag("hostname-override", node)
        .flag("cluster-cidr", lab.family()?.pods())
        // Any other value would resize the connection table of the whole machine.
        .flag("conntrack-max-per-core", 0)
        .flag("oom-score-adj", 0)
        .only_if_exists(control_plane::api_ready_marker(lab)))
}

/// Sets kernel parameters that belong to the host's own network namespace.
fn set_sysctls(lab: &Lab, host: Host) -> Result<()> {
    // Nodes route for their pods, and must undo a Service's translation between two pods on one bridge. The control
    // plane's bridge is only a switch.
    let is_node = if host == Host::ControlPlane { "0" } else { "1" };
    let settings = lab.family()?.choose(
        vec![("ipv4/ip_forward", is_node), ("bridge/bridge-nf-call-iptables", is_node)],
        vec![
            ("ipv6/conf/all/forwarding", is_node),
            ("bridge/bridge-nf-call-ip6tables", is_node),
            // Detecting duplicates would keep each new address unusable for a second.
            ("ipv6/conf/default/accept_dad", "0"),
        ],
    );
    lab.on_host(host, || {
        if host == Host::ControlPlane {
            // After many short connections to a Service, a few stay in the conntrack table as unacknowledged for five
            // minutes. A later connection from the same port is then sent to the same pod, which may be gone. The files
            // are absent until the kernel module loads.
            for state in ["unacknowledged", "max_retrans"] {
                let _ = fs::write(format!("/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_{state}"), "5");
            }
        }
        settings.iter().try_for_each(|(key, value)| {
            fs::write(format!("/proc/sys/net/{key}"), value).with_context(|| format!("cannot set net/{key} on {host}"))
        })
    })?
}

pub(crate) fn ip(lab: &Lab, host: Host, steps: &[String]) -> Result<()> {
    lab.enter(host, Toolset::System.command("ip")?)?.args(["-batch", "-"]).feed(&(steps.join("\n") + "\n"))?;
    Ok(())
}
