//! The programs of a node.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use crate::cache::write;
use crate::host::Host;
use crate::image::PAUSE;
use crate::init::Service;
use crate::lab::{Lab, REGISTRY};
use crate::{control_plane, dns, network};

/// The machine's folders that a node sees replaced by its own.
pub(crate) const PRIVATE_DIRS: [&str; 2] = ["/var/lib", "/var/log"];

/// Where a path under one of [`PRIVATE_DIRS`] is, seen from outside the node.
pub(crate) fn outside_path(lab: &Lab, node: Host, path: &str) -> PathBuf {
    lab.host_dir(node).join(path.trim_start_matches('/'))
}

pub(crate) fn services(lab: &Lab, number: u8) -> Result<Vec<Service>> {
    let host = Host::Node(number);
    Ok(vec![containerd(lab, number)?, kubelet(lab, number)?, network::proxy(lab, host)?, dns::service(lab, host)?])
}

fn containerd(lab: &Lab, number: u8) -> Result<Service> {
    let dir = lab.host_dir(Host::Node(number));
    let networks = dir.join("cni");
    let network = json!({
        "cniVersion": "0.4.0",
        "name": "pods",
        "plugins": [{
            "type": "bridge",
            "bridge": "cni0",
            "isDefaultGateway": true,
            "hairpinMode": true,
            "ipam": {"type": "host-local", "subnet": lab.family()?.pods_of(number)},
        }],
    });
    write(&networks.join("pods.conflist"), network.to_string())?;

    let registries = dir.join("registries");
    write(&registries.join(REGISTRY).join("hosts.toml"), format!("[host.\"http://{REGISTRY}\"]\n"))?;

    let plugins = lab.kubernetes().library_dir()?.join("cni");
    let config = format!(
        r#"version = 2
# The first would create /opt/containerd on the machine.
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{REGISTRY}/{PAUSE}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {{ bin_dir = {plugins:?}, conf_dir = {networks:?} }}
registry.config_path = {registries:?}
"#
    );
    let file = dir.join("containerd.toml");
    write(&file, config)?;
    Ok(Service::new("containerd").flag("config", file.display()).only_if_exists(control_plane::api_ready_marker(lab)))
}

fn kubelet(lab: &Lab, number: u8) -> Result<Service> {
    let (host, family) = (Host::Node(number), lab.family()?);
    let mut config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        // A rotation would take the start of a trace away from the test that reads it.
        "containerLogMaxSize": "1Gi",
        "authentication": {"x509": {"clientCAFile": control_plane::pki(lab, "ca.crt")}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": false,
        "failSwapOn": false,
        "clusterDNS": [family.address(Host::ControlPlane)],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "oomScoreAdj": 0,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        "registryPullQPS": 0,
        // The disk is the machine's: how full it is says nothing about the lab.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
    });
    if lab.kubernetes_minor()? >= 32 {
        // The default of five minutes is longer than a test waits.
        config["featureGates"] = json!({"KubeletCrashLoopBackOffMax": true});
        config["crashLoopBackOff"] = json!({"maxContainerRestartPeriod": "60s"});
    }
    let file = lab.host_dir(host).join("kubelet.json");
    write(&file, config.to_string())?;
    Ok(Service::new("kubelet")
        .flag("config", file.display())
        .flag("kubeconfig", lab.kubeconfig().display())
        .flag("node-ip", family.address(host))
        .flag("node-labels", format!("topology.kubernetes.io/zone=zone{number}"))
        // Collecting container statistics is most of what an idle kubelet does.
        .flag("housekeeping-interval", "50s")
        .only_if_exists(Path::new("/run/containerd/containerd.sock").into()))
}
