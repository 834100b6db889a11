//! The pods of both kinds: their template, their StatefulSet, what they run, and what keeps them from running.

pub mod network;
mod pod;
mod progress;
pub mod revision;
mod statefulset;
pub mod template;
mod trouble;

use std::sync::Arc;

use kube::api::ListParams;
use larder_api::{names::Names, status::Runtime};
use larder_protocol::rollout;
pub use pod::Pod;
use serde_json::Value;
pub use statefulset::{budget, statefulset};

use crate::{
    reconcile::Pass,
    runtime::{Kind, Object, Result},
};

/// A StatefulSet and its pods, as observed.
pub struct Workload {
    pub names: Names,
    set: Option<(Arc<Object>, Value)>,
    /// In order.
    pub pods: Vec<Pod>,
    /// What the pods were last told to run.
    pub runtime: Option<Runtime>,
    /// The spec that the StatefulSet was last made from, as JSON.
    pub applied_spec: Option<String>,
}

impl Workload {
    pub fn observe(pass: &Pass, names: Names) -> Self {
        let pods = pass.labelled(Kind::Pod, names.base());
        Self::with_pods(pass, names, &pods)
    }

    #[cfg(test)]
    pub fn of_pods(names: Names, pods: Vec<Pod>) -> Self {
        Self { names, set: None, pods, runtime: None, applied_spec: None }
    }

    /// The pods of all shards, for what does not go by their ordinals.
    pub fn joined<'a>(pass: &Pass, names: Names, shards: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let first = shards.clone().find(|shard| shard.exists());
        Self {
            runtime: first.map_or(pass.status.runtime.clone(), |shard| shard.runtime.clone()),
            applied_spec: first.map_or(pass.status.applied_spec.clone(), |shard| shard.applied_spec.clone()),
            pods: shards.flat_map(|shard| shard.pods.clone()).collect(),
            set: None,
            names,
        }
    }

    /// As the API server has it now, for a step that cannot be taken back.
    pub async fn reread(&mut self, pass: &Pass) -> Result<()> {
        Self::reread_all(pass, [self]).await
    }

    pub async fn reread_all(pass: &Pass, workloads: impl IntoIterator<Item = &mut Self>) -> Result<()> {
        pass.confirm_root().await?;
        let selector = ListParams::default().labels(&pass.owner.selector_text());
        let pods = pass.context.api.list(Kind::Pod, &pass.owner.key, &selector).await?;
        let pods: Vec<_> = pods.into_iter().map(|pod| Arc::new(Object::new(Kind::Pod, pod))).collect();
        for workload in workloads {
            pass.reread(Kind::StatefulSet, workload.names.base()).await?;
            *workload =
                Self { runtime: workload.runtime.take(), ..Self::with_pods(pass, workload.names.clone(), &pods) };
        }
        Ok(())
    }

    fn with_pods(pass: &Pass, names: Names, pods: &[Arc<Object>]) -> Self {
        let set = pass.child(Kind::StatefulSet, names.base()).map(|set| (set.clone(), set.value()));
        let mut pods: Vec<Pod> =
            pods.iter().filter_map(|pod| Some(Pod::new(pod, names.ordinal(&pod.key.name)?))).collect();
        pods.sort_by_key(|pod| pod.ordinal);
        // Status is not in every backup, so the StatefulSet has a copy.
        let copy = |name: &str| set.as_ref()?.1["metadata"]["annotations"][name].as_str();
        let runtime = pass.status.runtime.clone().or_else(|| serde_json::from_str(copy(statefulset::RUNTIME)?).ok());
        // Here the copy comes first: the status write that follows an apply fails if the spec has changed meanwhile.
        let applied_spec = copy(statefulset::APPLIED_SPEC).map(String::from).or(pass.status.applied_spec.clone());
        Self { runtime, applied_spec, names, set, pods }
    }

    pub fn exists(&self) -> bool {
        self.set.is_some()
    }

    /// The number of pods that the StatefulSet asks for or, while it is being replaced, that it left.
    pub fn size(&self) -> u32 {
        match &self.set {
            Some((_, set)) => set["spec"]["replicas"].as_u64().unwrap_or(0) as u32,
            None => self.pods.last().map_or(0, |pod| pod.ordinal + 1),
        }
    }

    /// Also while the StatefulSet is being replaced, and nothing says otherwise.
    pub fn has_volumes(&self) -> bool {
        self.set.as_ref().is_none_or(|(_, set)| set["spec"]["volumeClaimTemplates"][0].is_object())
    }

    pub fn pod(&self, ordinal: u32) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.ordinal == ordinal)
    }

    /// No pod runs, and one cannot get its image: a better image from the operator would then restart nothing.
    pub fn is_stranded(&self) -> bool {
        !self.pods.iter().any(|pod| pod.running) && self.pods.iter().any(|pod| pod.has_trouble(trouble::IMAGE))
    }

    pub fn is_outdated(&self, pod: &Pod, revision: &str) -> bool {
        // A pod that was made while a hand edit was in the template has the right revision all the same.
        let current = self.set.as_ref().and_then(|(_, set)| set["status"]["updateRevision"].as_str());
        let botched =
            pod.trouble.is_some() && !pod.running && current.is_some_and(|current| current != pod.template_hash);
        pod.revision != revision || botched
    }

    /// The pods as the rollout sees them. `in_sync` says which of the ready ones count.
    pub fn shard(
        &self,
        wanted: u32,
        revision: &str,
        persistent: bool,
        in_sync: impl Fn(&Pod) -> bool,
    ) -> rollout::Shard {
        let pods = self.pods.iter().map(|pod| rollout::Pod {
            ordinal: pod.ordinal,
            outdated: self.is_outdated(pod, revision),
            lacks_volume: persistent && !pod.has_claim,
            in_sync: pod.ready && in_sync(pod),
            down: !pod.running,
            terminating: pod.terminating,
        });
        rollout::Shard { pods: pods.collect(), size: self.size(), wanted, primary: rollout::Primary::NotNeeded }
    }
}
