//! A cluster to install into, and the clients that reach it.

use std::process::Command;

use anyhow::Result;
use larder_lab::{Lab, REGISTRY, Toolset};

use crate::image_target::ImageTarget;

pub enum Cluster {
    Lab(Lab),
    /// A cluster in the user's kubeconfig.
    Existing {
        context: String,
        images: ImageTarget,
    },
}

impl Cluster {
    /// Where the cluster pulls the operator's image from.
    pub fn registry(&self) -> &str {
        match self {
            Self::Lab(_) => REGISTRY,
            Self::Existing { images, .. } => images.repository_prefix(),
        }
    }

    pub fn kubectl(&self, namespace: &str) -> Result<Command> {
        self.kubernetes_client("kubectl", "--context", namespace)
    }

    pub fn helm(&self, namespace: &str) -> Result<Command> {
        self.kubernetes_client("helm", "--kube-context", namespace)
    }

    pub fn crane(&self) -> Result<Command> {
        let mut crane = self.command(Toolset::Client, "crane")?;
        if matches!(self, Self::Lab(_) | Self::Existing { images: ImageTarget::Registry { insecure: true, .. }, .. }) {
            crane.arg("--insecure");
        }
        Ok(crane)
    }

    /// A pinned program, on the network from which the cluster is reached.
    pub fn command(&self, toolset: Toolset, program: &str) -> Result<Command> {
        let command = toolset.command(program)?;
        match self {
            Self::Lab(lab) => lab.wrap_command(command),
            Self::Existing { .. } => Ok(command),
        }
    }

    fn kubernetes_client(&self, program: &str, context_flag: &str, namespace: &str) -> Result<Command> {
        let mut client = self.command(Toolset::Client, program)?;
        if let Self::Existing { context, .. } = self {
            client.args([context_flag, context]);
        }
        client.args(["--namespace", namespace]);
        Ok(client)
    }
}
