//! `kubectl larder standby create` and `rotate`: the standby's resource, and the Secrets of both sides.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::api::{ObjectMeta, Patch, PatchParams};
use larder_api::{
    RedisCluster,
    redis::{RedisClusterSpec, RedisClusterStatus, ServiceConfig},
    standby::{PeerAddress, Standby, WantedRole},
};
use serde_json::json;

use super::{WaitArgs, runner::RequestRunner};
use crate::{
    cache::{Cache, CacheName, REDIS, resource_path},
    connection::{ApiConnection, collection},
    output::warn,
};

/// Marks a link's Secret that the plugin has made, and so may replace.
const GENERATED: &str = "cache.larder.dev/generated-link";

/// It can be run again after a failure, and replaces nothing that exists on the other side.
pub async fn create(source: &Cache<'_>, peer: &ApiConnection, service_type: &str, wait: WaitArgs) -> Result<()> {
    let (name, path) = (source.name(), |connection: &ApiConnection| resource_path(REDIS, Some(&connection.namespace)));
    let RedisCluster { spec, metadata, .. } = source.connection.get(&path(source.connection), name).await?;
    ensure!(spec.standby.as_ref().is_none_or(|it| it.role == WantedRole::Source), "{source} is a standby itself");
    let service =
        ServiceConfig { service_type: serde_json::from_value(service_type.into())?, ..ServiceConfig::default() };
    let secret_name = format!("{name}-standby-link");
    let own = spec.standby.clone().unwrap_or(Standby {
        role: WantedRole::Source,
        secret_name,
        peer: None,
        service: Some(service.clone()),
    });
    let existing: Option<RedisCluster> = peer.find(&path(peer), name).await?;
    if let Some(other) = &existing {
        ensure!(other.metadata.uid != metadata.uid, "--peer-context and --peer-namespace lead to {source} itself");
        let is_its_standby = other.spec.standby.as_ref().is_some_and(|it| it.role == WantedRole::Standby);
        ensure!(
            is_its_standby,
            "the other side has a RedisCluster {name} that is not a standby, so nothing was changed"
        );
    }

    if source.connection.find::<Secret>(&secrets(source.connection), &own.secret_name).await?.is_none() {
        source.connection.create(&secrets(source.connection), &new_link_secret(&own.secret_name)?).await?;
    }
    let mut copy = spec_for_standby(spec, source);
    for secret in secret_names(&copy).into_iter().chain([own.secret_name.clone()]) {
        copy_secret(&secret, source.connection, peer)
            .await
            .with_context(|| format!("cannot copy the Secret {secret}"))?;
    }
    source.patch(&json!({"spec": {"standby": own}})).await?;
    let address = wait.on(source).wait_for_address().await?;
    if existing.is_none() {
        copy.standby = Some(Standby { role: WantedRole::Standby, peer: Some(address), service: Some(service), ..own });
        let metadata = ObjectMeta { name: metadata.name, ..ObjectMeta::default() };
        peer.create(&path(peer), &RedisCluster { metadata, spec: copy, status: None }).await?;
    }
    let standby = Cache::find(peer, &CacheName { kind: Some(REDIS), name: name.into() }).await?;
    source.patch(&json!({"spec": {"standby": {"peer": wait.on(&standby).wait_for_address().await?}}})).await?;
    wait.on(&standby).wait_in_sync().await?;
    wait.on(source).wait_in_sync().await
}

/// Leaves out what belongs to the source's own Kubernetes cluster.
fn spec_for_standby(mut spec: RedisClusterSpec, source: &Cache) -> RedisClusterSpec {
    if spec.external.take().is_some() {
        warn("spec.external is not copied, since its names would point at both sides");
    }
    // The other operator may have another default.
    if spec.image.is_none() && spec.version.is_none() {
        spec.version = source.status().common.runtime.and_then(|runtime| runtime.version);
    }
    RedisClusterSpec { restore: None, ..spec }
}

fn secret_names(spec: &RedisClusterSpec) -> BTreeSet<String> {
    let passwords = spec.auth.iter().flat_map(|auth| &auth.password_secret_ref);
    let passwords = passwords.chain(spec.users.iter().map(|user| &user.password_secret_ref)).map(|it| it.name.clone());
    let others =
        [spec.tls.clone().and_then(|it| it.secret_name), spec.backup.clone().and_then(|it| it.store.secret_name)];
    passwords.chain(others.into_iter().flatten()).collect()
}

fn secrets(connection: &ApiConnection) -> String {
    collection("v1", Some(&connection.namespace), "secrets")
}

async fn copy_secret(name: &str, from: &ApiConnection, to: &ApiConnection) -> Result<()> {
    let Secret { metadata, data, type_, .. } = from.get(&secrets(from), name).await?;
    match to.find::<Secret>(&secrets(to), name).await? {
        Some(other) if other.data != data => warn(format!("the other side keeps its own Secret {name}, which differs")),
        Some(_) => {}
        None => {
            let labels = metadata.labels.map(|all| all.into_iter().filter(|(key, _)| key == GENERATED).collect());
            let metadata = ObjectMeta { name: metadata.name, labels, ..ObjectMeta::default() };
            to.create(&secrets(to), &Secret { metadata, data, type_, ..Secret::default() }).await?;
        }
    }
    Ok(())
}

/// Both sides present one self-signed certificate, and trust no other.
fn new_link_secret(name: &str) -> Result<Secret> {
    let pair = rcgen::generate_simple_self_signed(["larder-standby".into()])?;
    let entries =
        [("tls.crt", pair.cert.pem()), ("ca.crt", pair.cert.pem()), ("tls.key", pair.signing_key.serialize_pem())];
    let labels = BTreeMap::from([(GENERATED.into(), "true".into())]);
    Ok(Secret {
        metadata: ObjectMeta { name: Some(name.into()), labels: Some(labels), ..ObjectMeta::default() },
        data: Some(entries.map(|(key, pem)| (key.into(), ByteString(pem.into()))).into()),
        type_: Some("kubernetes.io/tls".into()),
        ..Secret::default()
    })
}

/// The link is down between the two changes, and then goes on from where it was.
pub async fn rotate(sides: [&Cache<'_>; 2], wait: WaitArgs) -> Result<()> {
    let mut names = Vec::new();
    for cache in sides {
        let standby = cache.object.spec.standby.as_ref().with_context(|| format!("{cache} has no spec.standby"))?;
        let Secret { metadata, .. } = cache.connection.get(&secrets(cache.connection), &standby.secret_name).await?;
        let is_generated = metadata.labels.is_some_and(|labels| labels.contains_key(GENERATED));
        ensure!(
            is_generated,
            "the Secret {} was not made by this plugin; renew it where it comes from",
            standby.secret_name
        );
        names.push(&standby.secret_name);
    }
    let patch = json!({"data": new_link_secret("")?.data});
    for (Cache { connection, .. }, name) in sides.into_iter().zip(names) {
        let patched = connection.patch(&secrets(connection), name, &PatchParams::default(), Patch::Merge(&patch)).await;
        patched.context("the link is down until both sides have the same certificate; run this again")?;
    }
    wait.on(sides[0]).report("both sides have a new certificate", true);
    Ok(())
}

impl RequestRunner<'_> {
    async fn wait_for_address(&self) -> Result<PeerAddress> {
        let address = |status: &RedisClusterStatus| status.standby.as_ref()?.address.clone();
        self.wait_until(|status| {
            Ok(match address(status) {
                Some(PeerAddress { host, port }) => (true, format!("{} is reached at {host}:{port}", self.cache)),
                None => (false, format!("waiting for an address for the Service {}-redis-standby", self.cache.name())),
            })
        })
        .await?;
        address(&self.cache.reread().await?.status()).context("the Service has lost its address")
    }
}
