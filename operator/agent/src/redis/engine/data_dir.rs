//! The engine's own files in the data directory.

use std::path::Path;

pub const AOF_FOLDER: &str = "appendonlydir";
pub const AOF_MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";
pub const RDB_SNAPSHOT: &str = "dump.rdb";
/// In cluster mode: the node's ID and its view of the cluster.
pub const NODES_FILE: &str = "nodes.conf";

/// Deletes what a killed engine left half written. Unless `keep_snapshot`, it also deletes the snapshot of an earlier
/// full sync, which the next engine would load as if it were current.
pub fn remove_leftovers(data: &Path, keep_snapshot: bool) {
    for entry in std::fs::read_dir(data).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if (name.starts_with("temp-") && (name.ends_with(".rdb") || name.ends_with(".aof")))
            || (name == RDB_SNAPSHOT && !keep_snapshot)
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}
