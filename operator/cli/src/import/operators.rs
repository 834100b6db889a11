//! Converts the resources of spotahome's and OT's operators.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    draft::Draft,
    pod,
    redis_conf::{Conf, remark_no_password},
    settings::{Setting, Settings, text},
};

const SPOTAHOME: &str = "databases.spotahome.com/";
const OT: &str = "redis.redis.opstreelabs.in/";

/// A RedisSentinel becomes `spec.sentinel` of the cache that it watches.
pub fn convert(documents: Vec<Value>) -> Result<Vec<Draft>> {
    let (mut drafts, mut sentinels, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
    for mut resource in documents.into_iter().map(Settings::new) {
        let [version, kind, name] =
            ["apiVersion", "kind", "metadata.name"].map(|it| resource.take(it).text().unwrap_or_default());
        let (mut draft, mut conf, mut spec) = (Draft::new(false), Conf::default(), resource.take_section("spec"));
        (draft.name, draft.namespace) = (name.clone(), resource.take("metadata.namespace").text());
        draft.set(&["engine"], "redis", "kind");
        match &*kind.to_ascii_lowercase() {
            "redisfailover" if version.starts_with(SPOTAHOME) => spotahome(&mut spec, &mut conf, &mut draft)?,
            kind @ ("redis" | "redisreplication" | "rediscluster") if version.starts_with(OT) => {
                ot(kind, &mut spec, &mut conf, &mut draft)?
            }
            "redissentinel" if version.starts_with(OT) => {
                sentinels.push((name, spec.take_section("redisSentinelConfig")));
                continue;
            }
            _ => {
                skipped.push((format!("{kind} {name}"), "it is not a cache of spotahome's or OT's operator"));
                continue;
            }
        }
        // Both operators put a resource's labels on its children.
        draft.copy_map(&["commonMetadata", "labels"], resource.take("metadata.labels"));
        spec.report_rest(&mut draft);
        conf.apply(&mut draft);
        drafts.push(draft);
    }
    ensure!(
        !drafts.is_empty(),
        "has no RedisFailover of spotahome, and no Redis, RedisReplication or RedisCluster of OT"
    );
    for (name, mut config) in sentinels {
        let (watched, master) = (config.take("redisReplicationName").text(), config.take("masterGroupName"));
        match drafts.iter_mut().find(|draft| Some(&draft.name) == watched.as_ref()) {
            Some(draft) => {
                draft.set(&["sentinel", "masterName"], master.text().unwrap_or("myMaster".into()), &master.path);
                draft.leave(
                    &format!("the rest of RedisSentinel {name}"),
                    "Larder's pods answer Sentinel queries themselves",
                );
            }
            None => skipped.push((format!("RedisSentinel {name}"), "its RedisReplication is not in the file")),
        }
    }
    skipped.iter().for_each(|(resource, reason)| drafts[0].leave(resource, reason));
    Ok(drafts)
}

fn spotahome(spec: &mut Settings, conf: &mut Conf, draft: &mut Draft) -> Result<()> {
    let mut redis = spec.take_section("redis");
    let replicas = redis.take("replicas");
    draft.set(&["replicas"], replicas.as_number(), &replicas.path);
    image(redis.take("image"), draft);
    pod::resources(redis.take("resources"), draft);
    pod::scheduling(&mut redis, draft);
    draft.copy_map(&["service", "annotations"], redis.take("serviceAnnotations"));
    storage(&mut redis, "storage.persistentVolumeClaim.spec", draft);
    read_lines(&redis.take("customConfig"), conf, draft)?;
    let renames = redis.take("customCommandRenames");
    for [from, to] in renames.items().iter().map(|it| ["from", "to"].map(|key| text(&it[key]).unwrap_or_default())) {
        conf.rename(&from, &to, &renames.path, draft);
    }
    // Its Sentinels have no password, and always use this name.
    draft.set(&["sentinel"], json!({"masterName": "mymaster", "allowAnonymous": true}), "spec.sentinel");
    if spec.take_section("sentinel").has_settings() {
        draft.leave("spec.sentinel", "Larder's pods answer Sentinel queries themselves");
    }
    draft.old_server = json!({"host": format!("rfrm-{}", draft.name), "port": old_port(redis.take("port"), draft)});
    password(spec.take("auth.secretPath"), "password", draft);
    redis.report_rest(draft);
    Ok(())
}

fn ot(kind: &str, spec: &mut Settings, conf: &mut Conf, draft: &mut Draft) -> Result<()> {
    let (size, name) = (spec.take("clusterSize"), draft.name.clone());
    let host = match kind {
        "rediscluster" => {
            let mut count = |role| {
                spec.take(&format!("{role}.replicas")).as_number().as_u64().or(size.as_number().as_u64()).unwrap_or(3)
            };
            let (leaders, followers) = (count("redisLeader"), count("redisFollower"));
            draft.set(&["shards"], leaders, &size.path);
            draft.set(
                &["replicas"],
                followers.div_ceil(leaders.max(1)).saturating_add(1),
                "spec.redisFollower.replicas",
            );
            format!("{name}-leader")
        }
        "redisreplication" => {
            draft.set(&["replicas"], size.as_number(), &size.path);
            if spec.take_section("sentinel").has_settings() {
                draft.set(&["sentinel", "masterName"], "mymaster", "spec.sentinel");
                draft.leave("the fields of spec.sentinel", "Larder's pods answer Sentinel queries themselves");
            }
            format!("{name}-master")
        }
        _ => {
            draft.set(&["replicas"], 1, "kind");
            name
        }
    };
    image(spec.take("kubernetesConfig.image"), draft);
    let mut leader = spec.take_section("redisLeader");
    for resources in [spec.take("resources"), spec.take("kubernetesConfig.resources"), leader.take("resources")] {
        pod::resources(resources, draft);
    }
    pod::scheduling(spec, draft);
    pod::scheduling(&mut leader, draft);
    leader.report_rest(draft);
    draft.copy(&["service", "type"], spec.take("kubernetesConfig.service.serviceType"));
    draft.copy_map(&["service", "annotations"], spec.take("kubernetesConfig.service.annotations"));
    storage(spec, "storage.volumeClaimTemplate.spec", draft);
    read_lines(&spec.take("redisConfig.dynamicConfig"), conf, draft)?;
    draft.old_server = json!({"host": host, "port": old_port(spec.take("port"), draft)});
    let key = spec.take("kubernetesConfig.redisSecret.key").text();
    password(spec.take("kubernetesConfig.redisSecret.name"), key.as_deref().unwrap_or("password"), draft);
    if let Some(secret) = spec.take("TLS.secret.secretName").text() {
        draft.set(&["tls"], json!({}), "spec.TLS");
        draft.remark(
            "spec.tls",
            "Larder issues a certificate for the new names; give clients its CA, or set secretName",
        );
        draft.old_server["tls"] = json!({"secretName": secret});
    }
    Ok(())
}

fn image(image: Setting, draft: &mut Draft) {
    let Some(name) = image.text() else { return };
    let last = name.split('@').next().and_then(|name| name.rsplit('/').next()).unwrap_or_default();
    let (repository, tag) = last.split_once(':').unwrap_or((last, "latest"));
    draft.set(&["engine"], repository.contains("valkey").then_some("valkey"), &image.path);
    pod::version(&Setting { value: tag.into(), ..image }, draft);
}

fn storage(settings: &mut Settings, claim: &str, draft: &mut Draft) {
    draft.copy(&["storage", "size"], settings.take(&format!("{claim}.resources.requests.storage")));
    draft.copy(&["storage", "storageClassName"], settings.take(&format!("{claim}.storageClassName")));
    // Larder's claims are always ReadWriteOnce, which is all that one pod needs.
    settings.take(&format!("{claim}.accessModes"));
}

fn read_lines(lines: &Setting, conf: &mut Conf, draft: &mut Draft) -> Result<()> {
    conf.read(&Vec::from_iter(lines.items().iter().filter_map(text)).join("\n"), Some(&lines.path), draft)
}

fn old_port(port: Setting, draft: &mut Draft) -> i64 {
    let number = port.as_number().as_i64().unwrap_or(6379);
    if number != 6379 {
        draft.leave(&port.path, "the port is always 6379");
    }
    number
}

fn password(secret: Setting, key: &str, draft: &mut Draft) {
    let Some(name) = secret.text() else { return remark_no_password(draft) };
    draft.old_server["passwordSecretRef"] = json!({"name": name, "key": key});
    draft.set(&["auth", "passwordSecretRef"], json!({"name": name, "key": key}), &secret.path);
}
