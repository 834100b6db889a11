//! Other operators for Redis and Valkey, to compare Larder with. Their programs and CRDs come from `PATH`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::folder_on_path;
use crate::cache::write;
use crate::command::Run;
use crate::control_plane::pki;
use crate::daemon::Daemon;
use crate::host::Host;
use crate::lab::Lab;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Freshworks,
    ValkeyOperator,
    Opstree,
}

impl Peer {
    pub const ALL: [Self; 3] = [Self::Freshworks, Self::ValkeyOperator, Self::Opstree];
    pub const ACCOUNT: &str = "system:serviceaccount:default:peer";
    /// freshworks' operator sees only the resources with this label.
    pub const GROUP_LABEL: &str = "redis-failover.freshworks.com/operator-group";
    pub const GROUP: &str = "lab";

    /// The name of its program. Its CRDs are beside it, in a file of that name with `.yaml`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Freshworks => "freshworks-redis-operator",
            Self::ValkeyOperator => "valkey-operator",
            Self::Opstree => "ot-redis-operator",
        }
    }

    pub fn find(self) -> Result<PathBuf> {
        Ok(folder_on_path(&[self.name(), &format!("{}.yaml", self.name())])?.join(self.name()))
    }

    /// Runs it on the control plane's network, with an account of its own that may do anything.
    pub fn start(self, lab: &Lab) -> Result<Daemon> {
        let (program, kubeconfig) = (self.find()?, lab.dir().join("peer.conf"));
        let kubectl = |words: &str| lab.command("kubectl")?.args(words.split(' ')).read();
        lab.command("kubectl")?.args(["create", "--filename"]).arg(program.with_extension("yaml")).read()?;
        lab.wait_for_crds()?;
        kubectl("create serviceaccount peer")?;
        kubectl("create clusterrolebinding peer --clusterrole=cluster-admin --serviceaccount=default:peer")?;
        let server = format!("https://{}:6443", lab.family()?.address(Host::ControlPlane));
        let config = json!({
            "clusters": [{"name": "lab", "cluster": {"server": server, "certificate-authority": pki(lab, "ca.crt")}}],
            "users": [{"name": "peer", "user": {"token": kubectl("create token peer --duration=12h")?}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "peer"}}],
            "current-context": "lab",
        });
        write(&kubeconfig, config.to_string())?;
        let mut command = lab.command(program)?;
        command.env("KUBECONFIG", &kubeconfig);
        match self {
            Self::Freshworks => {
                command.env("OPERATOR_GROUP_ID", Self::GROUP).args(["--development", "--kubeconfig"]).arg(kubeconfig)
            }
            Self::ValkeyOperator => &mut command,
            Self::Opstree => command.args(["manager", "--enable-webhooks=false"]),
        };
        Daemon::start(&mut command, &lab.dir().join("peer.log"))
    }
}
