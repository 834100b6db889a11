//! One Kubernetes cluster of the fleet, and the requests that only `fleet` makes.

use std::path::Path;

use anyhow::{Context, Result};
use kube::{
    ResourceExt,
    api::{DynamicObject, ListParams, Patch, PatchParams, TypeMeta},
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::{Serialize, de::DeserializeOwned};

use super::config::{ClusterConfig, Installer};
use crate::connection::{ApiConnection, DEFAULT_TIMEOUT, collection, is_not_found};

pub struct FleetCluster {
    pub context: String,
    pub installer: Installer,
    /// Its namespace is the operator's.
    pub connection: ApiConnection,
}

pub fn read_kubeconfig(path: Option<&Path>) -> Result<Kubeconfig> {
    path.map_or_else(Kubeconfig::read, Kubeconfig::read_from).context("cannot read the kubeconfig")
}

impl FleetCluster {
    pub async fn connect(kubeconfig: &Kubeconfig, config: &ClusterConfig, namespace: &str) -> Result<Self> {
        let context = &config.context;
        let options = KubeConfigOptions { context: Some(context.into()), ..KubeConfigOptions::default() };
        let client = kube::Config::from_custom_kubeconfig(kubeconfig.clone(), &options).await?;
        Self::new(context, config.installer(), client, namespace)
    }

    pub fn new(context: &str, installer: Installer, client: kube::Config, namespace: &str) -> Result<Self> {
        let connection = ApiConnection {
            // The client keeps its default retries, so that a briefly overloaded API server does not stop a rollout.
            client: client.try_into()?,
            namespace: namespace.into(),
            timeout: DEFAULT_TIMEOUT,
            metrics_timeout: DEFAULT_TIMEOUT,
        };
        Ok(Self { context: context.into(), installer, connection })
    }

    /// The path of a collection in the operator's namespace.
    pub fn collection(&self, api_version: &str, plural: &str) -> String {
        collection(api_version, Some(&self.connection.namespace), plural)
    }

    /// `None` if the cluster does not serve the collection, because its CRD is not installed.
    pub async fn list<K: DeserializeOwned + Clone>(&self, path: &str, labels: &str) -> Result<Option<Vec<K>>> {
        match self.connection.list(path, &ListParams::default().labels(labels)).await {
            Err(error) if is_not_found(&error) => Ok(None),
            listed => listed.map(Some),
        }
    }

    pub async fn apply(&self, object: &impl Serialize, dry_run: bool) -> Result<()> {
        let object: DynamicObject = serde_json::from_value(serde_json::to_value(object)?)?;
        let (TypeMeta { api_version, kind }, name) = (object.types.clone().unwrap_or_default(), &object.name_any());
        let path = collection(&api_version, object.metadata.namespace.as_deref(), &format!("{}s", kind.to_lowercase()));
        let params = PatchParams { dry_run, ..PatchParams::apply("larder-fleet").force() };
        match self.connection.patch(&path, name, &params, Patch::Apply(object)).await {
            // A dry run does not create the namespace, so applying an object in it fails.
            Err(error) if dry_run && is_not_found(&error) => Ok(()),
            applied => applied.with_context(|| format!("cannot apply {kind} {name}")),
        }
    }
}
