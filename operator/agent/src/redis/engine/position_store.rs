//! Saves the epoch and offset of a volume's data in a file, since the engine forgets its offset at a restart.

use std::{fs, path::Path};

use larder_protocol::failover::Position;

use super::{data_dir::AOF_MANIFEST, file_store::FileStore};

pub const FILE: &str = "larder-position.json";

pub type PositionStore = FileStore<Position>;

pub fn start(directory: &Path) -> PositionStore {
    FileStore::start(directory.join(FILE))
}

/// The position of the files that an engine is about to load.
pub fn read(directory: &Path) -> Option<Position> {
    let path = directory.join(FILE);
    if !directory.join(AOF_MANIFEST).exists() {
        // The engine is about to create empty files, and the old position must not apply to them.
        let _ = fs::remove_file(&path);
    }
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_position_counts_only_beside_the_data_that_it_describes() {
        let volume = tempfile::tempdir().unwrap();
        let manifest = volume.path().join(AOF_MANIFEST);
        fs::create_dir(manifest.parent().unwrap()).unwrap();
        fs::File::create(&manifest).unwrap();
        let store = start(volume.path());
        store.save(Position { epoch: 4, offset: 99 });
        store.flushed().await;
        assert_eq!(read(volume.path()), Some(Position { epoch: 4, offset: 99 }));

        fs::remove_file(&manifest).unwrap();
        assert_eq!(read(volume.path()), None);
        fs::File::create(&manifest).unwrap();
        assert_eq!(read(volume.path()), None);
    }
}
