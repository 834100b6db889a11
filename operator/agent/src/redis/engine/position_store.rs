//! Saves the epoch and offset of a volume's data in a file, since the engine forgets its offset at a restart.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use larder_protocol::failover::Position;
use tokio::{sync::watch, time::timeout};

use super::data_dir::AOF_MANIFEST;

const FILE: &str = "larder-position.json";
const RETRY: Duration = Duration::from_secs(1);

/// Writes off the main thread, so that a slow disk never delays a fence.
#[derive(Clone)]
pub struct PositionStore {
    wanted: watch::Sender<Option<Position>>,
    written: watch::Receiver<Option<Position>>,
}

impl PositionStore {
    pub fn start(directory: PathBuf) -> Self {
        let (wanted, mut next) = watch::channel(None);
        let (done, written) = watch::channel(None);
        tokio::spawn(async move {
            let mut failing = false;
            loop {
                let _ = timeout(if failing { RETRY } else { Duration::MAX }, next.changed()).await;
                let position = *next.borrow_and_update();
                if let Some(position) = position {
                    let directory = directory.clone();
                    let result = tokio::task::spawn_blocking(move || write(&directory, position)).await;
                    if let (Ok(Err(error)), false) = (&result, failing) {
                        tracing::error!(%error, "cannot store the data's position on the volume");
                    }
                    failing = !matches!(result, Ok(Ok(())));
                }
                // A failed write does not block a promotion, or there would be no primary. The volume just ranks too
                // low.
                if done.send(position).is_err() {
                    return;
                }
            }
        });
        Self { wanted, written }
    }

    pub fn save(&self, position: Position) {
        self.wanted.send_replace(Some(position));
    }

    pub async fn flushed(&self) {
        let _ = self.written.clone().wait_for(|written| *written == *self.wanted.borrow()).await;
    }
}

fn write(directory: &Path, position: Position) -> io::Result<()> {
    let partial = directory.join(FILE).with_extension("partial");
    let mut file = File::create(&partial)?;
    file.write_all(&serde_json::to_vec(&position)?)?;
    file.sync_data()?;
    fs::rename(partial, directory.join(FILE))?;
    File::open(directory)?.sync_all()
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
        File::create(&manifest).unwrap();
        let store = PositionStore::start(volume.path().into());
        store.save(Position { epoch: 4, offset: 99 });
        store.flushed().await;
        assert_eq!(read(volume.path()), Some(Position { epoch: 4, offset: 99 }));

        fs::remove_file(&manifest).unwrap();
        assert_eq!(read(volume.path()), None);
        File::create(&manifest).unwrap();
        assert_eq!(read(volume.path()), None);
    }
}
