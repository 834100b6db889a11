//! What an engine in cluster mode starts with.
//!
//! Each process gets a new node ID, and starts as a replica of the placeholder. So it claims no slot and deletes no key,
//! whatever its last process had heard.

use std::{fs, io, path::Path};

use larder_protocol::{
    failover::Position,
    launch::{BUS_PORT, DATA_DIR},
    shards::{ClusterView, OTHER_SHARDS_PORT, Ownership, PLACEHOLDER_PORT, Slots},
};

use super::{placeholder, ports};
use crate::random::random_id;
use crate::redis::{
    args::{EngineKind, RedisArgs},
    engine::{
        acl::{NO_PASSWORD, sha256},
        file_store,
        live_config::LiveConfig,
        position_store,
        startup_config::line,
    },
};

/// The engine's node ID and its view of the cluster.
const NODES_FILE: &str = "nodes.conf";
pub const OWNERSHIP_FILE: &str = "larder-slots.json";

/// Writes the engine's `nodes.conf`, and returns the lines of its config file that turn on cluster mode.
pub fn prepare_start(args: &RedisArgs, config: &LiveConfig, tunnel_port: Option<u16>) -> io::Result<String> {
    let path = Path::new(DATA_DIR).join(NODES_FILE);
    let saved = fs::read_to_string(&path).unwrap_or_default();
    // A promotion must get a higher config epoch than any that this pod has heard of.
    let epoch = saved.split_whitespace().skip_while(|word| *word != "currentEpoch").nth(1);
    let epoch = epoch.and_then(|text| text.parse::<u64>().ok()).unwrap_or(0);
    let (me, placeholder, mut slots) = (random_id()?, random_id()?, Slots::all());
    let (port, bus_port) = (tunnel_port.unwrap_or(PLACEHOLDER_PORT), PLACEHOLDER_PORT);
    let field = |id: &str| format!(",,shard-id={id}");
    let [my_shard, its_shard] = match (args.engine, tunnel_port) {
        (EngineKind::Redis, _) => Default::default(),
        // Valkey does a full sync if a replica's new primary has another shard ID than its last.
        (EngineKind::Valkey, Some(_)) => {
            [(); 2].map(|()| field(&sha256(args.host_name(args.own_lease()).as_bytes())[..40]))
        }
        // Without one in the file, Valkey leaves itself out of its reply to `CLUSTER SHARDS`.
        (EngineKind::Valkey, None) => [field(&random_id()?), String::new()],
    };
    let mut other_shards = String::new();
    if tunnel_port.is_some() && !config.has_foreign_source {
        // It has a slot from the start, since the placeholder may lose all of its own at once.
        slots = slots.without(&Slots::from_iter([0]));
        let (id, port) = (random_id()?, OTHER_SHARDS_PORT);
        let shard = if args.engine == EngineKind::Valkey { format!(",shard-id={id}") } else { String::new() };
        other_shards =
            format!("{id} 127.0.0.2:{port}@{port},other-shards{shard} master,handshake - 0 0 0 disconnected 0\n");
    }
    // With no slots in its view, an engine counts the cluster as down, and stays down for 5 s after a promotion.
    let nodes = format!(
        "{me} :0@0{my_shard} myself,slave {placeholder} 0 0 0 connected\n\
         {placeholder} 127.0.0.1:{port}@{bus_port}{its_shard} master,handshake - 0 0 0 disconnected {slots}\n\
         {other_shards}vars currentEpoch {epoch} lastVoteEpoch 0\n"
    );
    fs::write(path, nodes)?;

    let mut settings = vec![
        ("cluster-enabled", "yes".into()),
        ("cluster-config-file", NODES_FILE.into()),
        ("cluster-port", BUS_PORT.to_string()),
        ("cluster-announce-ip", args.pod_ip.to_string()),
        ("cluster-announce-hostname", args.announced_name(&args.pod_name)),
        // The loss of one shard must not stop the others.
        ("cluster-require-full-coverage", "no".into()),
        ("cluster-replica-no-failover", "yes".into()),
        // Without this, a primary that loses all its slots may delete their keys instead of becoming a replica.
        ("cluster-allow-replica-migration", "yes".into()),
        // But no replica may move to another shard.
        ("cluster-migration-barrier", "1000".into()),
        ("masterauth", NO_PASSWORD.into()),
        // Only the system users may run it.
        ("enable-debug-command", "local".into()),
    ];
    settings.extend(ports::bus_settings(config)?);
    settings.extend(placeholder::settings(tunnel_port.is_some(), false, config));
    Ok(settings.iter().map(|(name, value)| line(&[name, value])).collect())
}

/// The slots that were saved beside the data. Call this before the first engine starts.
pub fn saved_ownership(data: &Path) -> Option<Ownership> {
    match fs::read(data.join(OWNERSHIP_FILE)) {
        Ok(bytes) => serde_json::from_slice(&bytes).ok(),
        Err(_) => migrate_version_1(data),
    }
}

/// An agent of version 1 saved neither slots nor a position. Its engine's `nodes.conf` has the slots, and says whether this
/// volume was the primary's, and so has the newest data.
fn migrate_version_1(data: &Path) -> Option<Ownership> {
    let view = ClusterView::parse(&fs::read_to_string(data.join(NODES_FILE)).ok()?)?;
    let slots = view.my_primary().unwrap_or(&view.me).slots.clone();
    let ownership = (!slots.is_empty()).then(|| Ownership { slots, ..Ownership::default() })?;
    let position = Position { epoch: 0, offset: view.me.follows.is_none().into() };
    let saved = file_store::write(&data.join(position_store::FILE), &position)
        .and_then(|()| file_store::write(&data.join(OWNERSHIP_FILE), &ownership));
    saved.unwrap_or_else(|error| tracing::error!(%error, "cannot save the shard's slots on the volume"));
    Some(ownership)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_of_version_1_gives_its_shards_slots_and_the_primarys_ranks_first() {
        let migrated = |me: &str, other: &str| {
            let volume = tempfile::tempdir().unwrap();
            let nodes = format!("a 10.0.0.1:6379@16379 myself,{me}\nb 10.0.0.2:6379@16379 {other}\n");
            fs::write(volume.path().join(NODES_FILE), nodes).unwrap();
            let first = saved_ownership(volume.path());
            fs::remove_file(volume.path().join(NODES_FILE)).unwrap();
            assert_eq!(saved_ownership(volume.path()), first);
            let position = fs::read(volume.path().join(position_store::FILE)).unwrap();
            (first.unwrap().slots.to_string(), serde_json::from_slice::<Position>(&position).unwrap().offset)
        };
        assert_eq!(migrated("master - 0 0 3 connected 0-9", "master - 0 0 4 connected 10-99"), ("0-9".into(), 1));
        assert_eq!(migrated("slave b 0 0 4 connected", "master - 0 0 4 connected 10-99"), ("10-99".into(), 0));
    }
}
