//! The volumes. The StatefulSet creates them; the operator grows them, and says whether they go with the resource.

use std::sync::Arc;

use larder_api::{
    names::{DATA_VOLUME, Names},
    quantity::Quantity,
    redis::{Retention, Storage},
};
use serde_json::{Value, json};

use crate::{
    reconcile::{Pass, Problems},
    runtime::{Error, Kind, Object, Result},
    workload::Workload,
};

pub struct Claim {
    object: Arc<Object>,
    pub shard: Option<u32>,
    pub ordinal: u32,
    bound: bool,
    /// It has no volume, and names nothing to fill one from.
    pub blank: bool,
    bytes: Option<u64>,
    owners: Vec<Value>,
}

impl Claim {
    pub fn new(object: Arc<Object>, names: &Names) -> Option<Self> {
        let claim = object.value();
        let size = serde_json::from_value::<Quantity>(claim["spec"]["resources"]["requests"]["storage"].clone());
        let pod = object.key.name.strip_prefix(DATA_VOLUME)?.strip_prefix('-')?;
        let names = names.shard_of(pod).map_or(names.clone(), |shard| names.of_shard(shard));
        Some(Self {
            shard: names.shard(),
            ordinal: names.ordinal(pod)?,
            bound: claim["status"]["phase"] == "Bound",
            blank: ["volumeName", "dataSource", "dataSourceRef", "selector"]
                .iter()
                .all(|field| claim["spec"][field].is_null()),
            bytes: size.ok().and_then(|size| size.units()),
            owners: claim["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default(),
            object,
        })
    }
}

/// A StatefulSet takes any claim of the right name, and the engine would then overwrite a stranger's data.
pub async fn check_for_strangers(pass: &Pass, workload: &Workload, claims: &mut Vec<Claim>, size: u32) -> Result<()> {
    let is_known = |ordinal| {
        claims.iter().any(|claim| (claim.shard, claim.ordinal) == (workload.names.shard(), ordinal))
            || workload.pod(ordinal).is_some_and(|pod| pod.has_claim)
    };
    let unknown = (0..size).filter(|ordinal| !is_known(*ordinal)).map(|ordinal| workload.names.claim(ordinal));
    for name in unknown.collect::<Vec<_>>() {
        let Some(claim) = pass.reread(Kind::PersistentVolumeClaim, &name).await? else { continue };
        if claim.root != Some((pass.owner.kind, pass.owner.key.clone())) {
            return Err(Error::Clash { kind: Kind::PersistentVolumeClaim, name });
        }
        claims.extend(Claim::new(claim, &workload.names));
    }
    Ok(())
}

pub async fn tend(pass: &Pass, storage: Option<&Storage>, claims: &[Claim], size: u32, problems: &mut Problems) {
    for claim in claims.iter().filter(|claim| !claim.object.deleting) {
        // The resource is the owner, and not the StatefulSet: deleting that by hand must not take the data.
        let should_own = storage.is_some_and(|storage| storage.when_deleted == Retention::Delete);
        let (own, mut owners): (Vec<_>, Vec<_>) =
            claim.owners.iter().cloned().partition(|owner| owner["uid"] == pass.owner.uid);
        if own.is_empty() == should_own {
            owners.extend(should_own.then(|| pass.owner.reference()));
            let metadata = json!({"resourceVersion": claim.object.resource_version, "ownerReferences": owners});
            problems
                .check(patch(pass, claim, json!({"metadata": metadata}), "storage.whenDeleted says otherwise").await);
        }
        if let Some(storage) =
            storage.filter(|storage| claim.bound && claim.ordinal < size && storage.size.units() > claim.bytes)
        {
            let grown = json!({"metadata": {"uid": claim.object.uid}, "spec": {"resources": {"requests": {"storage": storage.size}}}});
            problems.advise("VolumeCannotGrow", patch(pass, claim, grown, "it is smaller than storage.size").await);
        }
    }
}

async fn patch(pass: &Pass, claim: &Claim, patch: Value, why: &str) -> Result<()> {
    let patched = pass.context.api.because(why).merge(Kind::PersistentVolumeClaim, &claim.object.key, &patch).await?;
    pass.context.cache.remember(Kind::PersistentVolumeClaim, patched);
    Ok(())
}
