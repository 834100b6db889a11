//! The engine's own files in the data directory.

use std::{fs, io, path::Path};

use larder_protocol::launch::DATA_DIR;

pub const AOF_FOLDER: &str = "appendonlydir";
pub const AOF_MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";
pub const RDB_SNAPSHOT: &str = "dump.rdb";
/// The last files that an engine could not load. They are kept for inspection, while the volume has room.
const SET_ASIDE: &str = "damaged-appendonlydir";

pub fn has_append_only_files() -> bool {
    Path::new(DATA_DIR).join(AOF_MANIFEST).exists()
}

pub fn remove_manifest() {
    let _ = fs::remove_file(Path::new(DATA_DIR).join(AOF_MANIFEST));
}

pub fn remove_append_only_files() {
    remove_manifest();
    let _ = fs::remove_dir_all(Path::new(DATA_DIR).join(AOF_FOLDER));
}

pub fn set_aside() -> io::Result<()> {
    remove_set_aside();
    fs::rename(Path::new(DATA_DIR).join(AOF_FOLDER), Path::new(DATA_DIR).join(SET_ASIDE))
}

pub fn remove_set_aside() {
    let _ = fs::remove_dir_all(Path::new(DATA_DIR).join(SET_ASIDE));
}

/// Deletes what a killed engine left half written. Unless `keep_snapshot`, it also deletes the snapshot of an earlier
/// full sync, which the next engine would load as if it were current.
pub fn remove_leftovers(data: &Path, keep_snapshot: bool) {
    for entry in fs::read_dir(data).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if (name.starts_with("temp-") && (name.ends_with(".rdb") || name.ends_with(".aof")))
            || (name == RDB_SNAPSHOT && !keep_snapshot)
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
