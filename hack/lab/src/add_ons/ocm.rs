//! An Open Cluster Management hub in a lab. The CRDs come from the Go module that ocm/go.mod pins, and the programs from `PATH`.
//!
//! It has the placement controller, the add-on manager and a work agent for each cluster. Clusters are registered by hand.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::folder_on_path;
use crate::cache::write;
use crate::command::Run;
use crate::control_plane::pki;
use crate::daemon::Daemon;
use crate::lab::Lab;
use crate::manifests::{binding, namespace};
use crate::tools::go;

const MODULE: &go::Module =
    &[("go.mod", include_str!("../../ocm/go.mod")), ("go.sum", include_str!("../../ocm/go.sum"))];
const AGENT: &str = "work-agent";

pub struct Ocm {
    programs: PathBuf,
    daemons: Vec<Daemon>,
}

impl Ocm {
    /// The first call downloads a Go module, so it must be made outside a lab.
    pub fn crds() -> Result<PathBuf> {
        let folders =
            ["addon/v1beta1", "cluster/v1", "cluster/v1alpha1", "cluster/v1beta1", "cluster/v1beta2", "work/v1"];
        Ok(go::cached_tools(MODULE, "ocm", "open-cluster-management.io/api/work/v1", &folders)?.join("crds"))
    }

    pub fn apply_crds(lab: &Lab) -> Result<()> {
        lab.apply_crd_folder(&Self::crds()?)
    }

    pub fn find() -> Result<Self> {
        Ok(Self { programs: folder_on_path(&["addon", "placement", "work"])?, daemons: Vec::new() })
    }

    pub fn start_hub(&mut self, hub: &Lab) -> Result<()> {
        Self::apply_crds(hub)?;
        self.start_conversion(hub)?;
        let every_cluster = json!({"clusterSelector": {"selectorType": "LabelSelector", "labelSelector": {}}});
        hub.apply(&[json!({"apiVersion": "cluster.open-cluster-management.io/v1beta2", "kind": "ManagedClusterSet",
            "metadata": {"name": "global"}, "spec": every_cluster})])?;
        self.start(hub, "placement", &["placement", "controller"])?;
        self.start(hub, "addon-manager", &["addon", "manager"])
    }

    /// The webhook borrows the API server's certificate, since it has the same address.
    fn start_conversion(&mut self, hub: &Lab) -> Result<()> {
        let folder = hub.dir().join("addon-webhook");
        fs::create_dir_all(&folder)?;
        for extension in ["crt", "key"] {
            fs::copy(pki(hub, &format!("apiserver.{extension}")), folder.join(format!("tls.{extension}")))?;
        }
        let mut server = hub.command(self.programs.join("addon"))?;
        self.daemons
            .push(Daemon::start(server.args(["webhook-server", "--certdir"]).arg(&folder), &folder.join("log"))?);
        let kubeconfig: Value = serde_yaml::from_str(&fs::read_to_string(hub.kubeconfig())?)?;
        let cluster = &kubeconfig["clusters"][0]["cluster"];
        let url = cluster["server"].as_str().context("the kubeconfig has no server")?.replace(":6443", ":9443/convert");
        let client = json!({"url": url, "caBundle": cluster["certificate-authority-data"]});
        let conversion =
            json!({"strategy": "Webhook", "webhook": {"clientConfig": client, "conversionReviewVersions": ["v1"]}});
        for plural in ["clustermanagementaddons", "managedclusteraddons"] {
            let (crd, patch) =
                (format!("crd/{plural}.addon.open-cluster-management.io"), json!({"spec": {"conversion": conversion}}));
            hub.command("kubectl")?.args(["patch", &crd, "--type=merge", "--patch", &patch.to_string()]).read()?;
        }
        Ok(())
    }

    /// Registers `cluster` under this name, and starts its work agent. The caller must be on the hub's network.
    pub fn join(&mut self, hub: &Lab, cluster: &Lab, name: &str, labels: Value) -> Result<()> {
        Self::apply_crds(cluster)?;
        cluster.apply(&agent_rights())?;
        hub.apply(&[
            namespace(name),
            json!({"apiVersion": "cluster.open-cluster-management.io/v1", "kind": "ManagedCluster",
            "metadata": {"name": name, "labels": labels}, "spec": {"hubAcceptsClient": true}}),
        ])?;
        let (mut kubeconfig, file) = (cluster.tunnelled_kubeconfig()?, hub.dir().join(format!("{name}.kubeconfig")));
        kubeconfig["users"][0]["user"]["as"] = AGENT.into();
        write(&file, kubeconfig.to_string())?;
        let flags = [
            format!("--spoke-cluster-name={name}"),
            format!("--agent-id={name}"),
            format!("--spoke-kubeconfig={}", file.display()),
            format!("--workload-source-config={}", hub.kubeconfig().display()),
        ];
        self.start(hub, name, &[["work", "agent"].as_slice(), &flags.each_ref().map(String::as_str)].concat())
    }

    fn start(&mut self, hub: &Lab, name: &str, words: &[&str]) -> Result<()> {
        let mut command = hub.command(self.programs.join(words[0]))?;
        let listen = format!("--listen=127.0.0.1:{}", 18440 + self.daemons.len());
        command.args(&words[1..]).args(["--disable-leader-election", "--namespace=default", &listen]);
        command.arg("--kubeconfig").arg(hub.kubeconfig()).env("TMPDIR", hub.dir());
        self.daemons.push(Daemon::start(&mut command, &hub.dir().join(format!("ocm-{name}.log")))?);
        Ok(())
    }
}

/// Those of a klusterlet's work agent that matter here. They do not cover OLM's kinds.
fn agent_rights() -> Vec<Value> {
    let label = json!({"open-cluster-management.io/aggregate-to-work": "true"});
    let role = |metadata: Value, field: &str, value: Value| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, field: value});
    let own = [("work.open-cluster-management.io", "*"), ("rbac.authorization.k8s.io", "*"), ("", "namespaces")]
        .map(|(group, resource)| json!({"apiGroups": [group], "resources": [resource], "verbs": ["*"]}));
    vec![
        role(json!({"name": "work-execution", "labels": label}), "rules", json!(own)),
        role(json!({"name": "work"}), "aggregationRule", json!({"clusterRoleSelectors": [{"matchLabels": label}]})),
        binding("work", AGENT),
        binding("admin", AGENT),
    ]
}
