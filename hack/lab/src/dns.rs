//! CoreDNS, and the resolver files that point commands at it.
//!
//! Pods ask the control plane's server, so a node that is cut off loses DNS, as in most clusters. Each node also runs
//! a server for commands on its network, which answers from its last view of the cluster.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::cache::write;
use crate::control_plane;
use crate::host::Host;
use crate::init::Service;
use crate::lab::Lab;

const REGISTRY_HOST: &str = "registry.lab";

/// The files of /etc that commands in a lab see replaced.
pub(crate) const RESOLVER_FILES: [&str; 3] = ["hosts", "resolv.conf", "nsswitch.conf"];

pub(crate) fn resolver_file(lab: &Lab, host: Host, name: &str) -> PathBuf {
    resolver_dir(lab, host).join(name)
}

pub(crate) fn resolver_dir(lab: &Lab, host: Host) -> PathBuf {
    lab.host_dir(host).join("etc")
}

pub(crate) fn write_resolver_files(lab: &Lab, host: Host) -> Result<()> {
    let family = lab.family()?;
    let hosts = format!("127.0.0.1 localhost\n::1 localhost\n{} {REGISTRY_HOST}\n", family.address(Host::ControlPlane));
    let resolv = format!(
        "nameserver {}\nsearch default.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n",
        family.address(host)
    );
    let nsswitch = with_plain_dns(&fs::read_to_string("/etc/nsswitch.conf").unwrap_or_default());
    RESOLVER_FILES
        .into_iter()
        .zip([hosts, resolv, nsswitch])
        .try_for_each(|(name, contents)| write(&resolver_file(lab, host, name), contents))
}

pub(crate) fn service(lab: &Lab, host: Host) -> Result<Service> {
    let corefile = lab.host_dir(host).join("Corefile");
    let (kubeconfig, hosts) = (lab.kubeconfig(), resolver_file(lab, host, "hosts"));
    let zones = format!(
        r#"cluster.local in-addr.arpa ip6.arpa {{
    kubernetes {{
        kubeconfig {kubeconfig:?}
    }}
}}
{REGISTRY_HOST} {{
    hosts {hosts:?}
}}
. {{
    template ANY ANY {{
        rcode NXDOMAIN
    }}
}}
"#
    );
    write(&corefile, zones)?;
    Ok(Service::new("coredns").flag("conf", corefile.display()).only_if_exists(control_plane::api_ready_marker(lab)))
}

/// Keeps systemd-resolved and mDNS, which claims `.local`, from answering for the cluster's names.
fn with_plain_dns(nsswitch: &str) -> String {
    let others = nsswitch.lines().filter(|line| !line.trim_start().starts_with("hosts:"));
    others.chain(["hosts: files dns\n"]).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lookup_of_hosts_is_replaced() {
        let desktop = "passwd: files ldap\nhosts: files mdns4_minimal [NOTFOUND=return] resolve\ngroup: files\n";
        assert_eq!(with_plain_dns(desktop), "passwd: files ldap\ngroup: files\nhosts: files dns\n");
    }
}
