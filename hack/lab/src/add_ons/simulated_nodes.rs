//! Nodes that run nothing. kwok plays their kubelets, and marks each of their pods as ready at once.

use anyhow::Result;
use serde_json::{Value, json};

use crate::command::Run;
use crate::daemon::Daemon;
use crate::host::Host;
use crate::lab::Lab;
use crate::network;
use crate::tools::Toolset;

const LABEL: &str = "cache.larder.dev/simulated";
const NODES: u8 = 30;

/// The addresses of their pods lead to the control plane, so a server there can answer for them.
pub struct SimulatedNodes {
    _kwok: Daemon,
}

impl SimulatedNodes {
    pub fn start(lab: &Lab) -> Result<Self> {
        network::ip(lab, Host::ControlPlane, &["route add local 10.245.0.0/16 dev lo".into()])?;
        let node = |number| {
            let name = format!("simulated{number}");
            let zone = format!("zone{}", number % 3 + 1);
            let labels = json!({LABEL: "true", "kubernetes.io/hostname": name, "topology.kubernetes.io/zone": zone});
            let spec = json!({"taints": [{"key": LABEL, "effect": "NoSchedule"}]});
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": spec})
        };
        let nodes = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter((0..NODES).map(node))});
        lab.command("kubectl")?.args(["apply", "--filename=-"]).feed(&nodes.to_string())?;
        let mut kwok = lab.wrap_command(Toolset::Kwok.command("kwok")?)?;
        kwok.arg("--kubeconfig").arg(lab.kubeconfig()).arg(format!("--manage-nodes-with-label-selector={LABEL}"));
        kwok.args(["--cidr=10.245.0.1/16", "--node-lease-duration-seconds=200"]);
        Ok(Self { _kwok: Daemon::start(&mut kwok, &lab.dir().join("kwok.log"))? })
    }

    /// The fields of a pod's spec that put it on one of these nodes.
    pub fn placement() -> Value {
        json!({"nodeSelector": {LABEL: "true"}, "tolerations": [{"key": LABEL, "operator": "Exists"}]})
    }
}
