//! The StatefulSet, its disruption budget, and restarts of its pods.

use larder_api::{names::Names, quantity::nanos, status::Runtime};
use serde::Serialize;
use serde_json::{Value, json};

use super::Workload;
use crate::{
    reconcile::{Child, Event, Owner, Pass, merge::merge},
    runtime::{Deletion, Error, Kind, Object, Result},
};

/// A copy of `status.runtime`.
pub(super) const RUNTIME: &str = "cache.larder.dev/runtime";

/// A copy of `status.appliedSpec`.
pub(super) const APPLIED_SPEC: &str = "cache.larder.dev/applied-spec";

/// `spec` has the service's name, the size, the template and any volume.
pub fn statefulset(owner: &Owner, names: &Names, runtime: &Runtime, mut spec: Value) -> Child {
    // Kubernetes restarts no pod by itself, and waits for none: the operator picks the order.
    let fixed = json!({"selector": {"matchLabels": owner.selector_of(names)}, "podManagementPolicy": "Parallel", "updateStrategy": {"type": "OnDelete"}});
    merge(&mut spec, &fixed);
    let annotations = json!({RUNTIME: json!(runtime).to_string()});
    owner.child(Kind::StatefulSet, names.base(), json!({"metadata": {"annotations": annotations}, "spec": spec}))
}

/// `limit` is `minAvailable` or `maxUnavailable`. A pod that is not ready never holds up a drain.
pub fn budget(owner: &Owner, names: &Names, limit: &str, pods: u32) -> Child {
    let spec = json!({"selector": {"matchLabels": owner.selector_of(names)}, "unhealthyPodEvictionPolicy": "AlwaysAllow", limit: pods});
    owner.child(Kind::PodDisruptionBudget, names.base(), json!({"spec": spec}))
}

impl Workload {
    /// Applies the StatefulSet that was made from `spec`. Gives whether new pods are now made from its template.
    pub async fn apply(&mut self, pass: &Pass, mut child: Child, spec: &impl Serialize) -> Result<bool> {
        let mut spec = json!(spec);
        spec.sort_all_objects();
        child.body["metadata"]["annotations"][APPLIED_SPEC] = json!(spec.to_string());
        let set = pass.apply(&self.make_way_for(pass, child).await?).await?;
        self.applied_spec = Some(spec.to_string());
        let live = set.value();
        let in_effect = live["status"]["observedGeneration"] == live["metadata"]["generation"];
        self.set = Some((set.clone(), live));
        if pass.status.runtime.is_some() {
            self.pass_pods_on(pass, &set).await?;
        }
        Ok(in_effect)
    }

    /// A claim template cannot be changed, so the StatefulSet is deleted from over its pods when the volume changes:
    /// once its replacement is known to be acceptable. Gives what to apply otherwise.
    async fn make_way_for(&self, pass: &Pass, mut child: Child) -> Result<Child> {
        const CLAIMS: &str = "volumeClaimTemplates";
        let volume = |set: &Value| {
            let spec = &set["spec"][CLAIMS][0]["spec"];
            (
                nanos(spec["resources"]["requests"]["storage"].to_string().trim_matches('"')),
                spec["storageClassName"].clone(),
            )
        };
        let Some((set, live)) =
            self.set.as_ref().filter(|(set, live)| !set.deleting && volume(live) != volume(&child.body))
        else {
            return Ok(child);
        };
        let (api, trial) = (&pass.context.api, child.key.sibling(format!("{}-trial", child.key.name)));
        let mut body = child.body.clone();
        body["metadata"]["name"] = json!(trial.name);
        let admitted = api.because("a dry run of its replacement").dry_run(Kind::StatefulSet, &trial, &body).await?;
        if volume(&admitted) == volume(live) {
            // The difference is an admission policy's, and a replacement would get it too.
            child.body["spec"][CLAIMS] = live["spec"][CLAIMS].clone();
            return Ok(child);
        }
        pass.confirm_root().await?;
        api.because("its volumes have changed")
            .delete(Kind::StatefulSet, &set.key, &set.uid, Deletion::LeavingDependents)
            .await?;
        pass.publish(Event::normal("ReplacingStatefulSet", "the volumes have changed; the pods keep running".into()))
            .await;
        Err(Error::Deleting { kind: Kind::StatefulSet, name: set.key.name.clone() })
    }

    /// Gives the pods of a StatefulSet that was deleted by hand to its replacement. That would otherwise fail on the
    /// first name that is still taken and create no other pod, so a stopping primary would find no successor.
    async fn pass_pods_on(&self, pass: &Pass, set: &Object) -> Result<()> {
        let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": set.key.name, "uid": set.uid, "controller": true});
        for pod in self.pods.iter().filter(|pod| pod.terminating && pod.owner.as_ref() != Some(&set.uid)) {
            let patch = json!({"metadata": {"uid": pod.uid, "ownerReferences": [owner]}});
            let patched = pass
                .context
                .api
                .because("its StatefulSet was replaced")
                .merge(Kind::Pod, &set.key.sibling(&pod.name), &patch)
                .await?;
            pass.context.cache.remember(Kind::Pod, patched);
        }
        Ok(())
    }

    pub async fn restart(&mut self, pass: &Pass, ordinal: u32) -> Result<()> {
        let Some(pod) = self.pods.iter_mut().find(|pod| pod.ordinal == ordinal) else { return Ok(()) };
        let key = pass.owner.key.sibling(&pod.name);
        let deleted = pass
            .context
            .api
            .because("it is not up to date")
            .delete(Kind::Pod, &key, &pod.uid, Deletion::WithDependents)
            .await?;
        pass.context.cache.remember(Kind::Pod, deleted);
        (pod.terminating, pod.ready) = (true, false);
        pass.publish(Event::normal("RestartingPod", format!("{} is not up to date", pod.name))).await;
        Ok(())
    }
}
