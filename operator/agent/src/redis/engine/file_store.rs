//! Keeps the latest value of something in a JSON file on the data volume.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Serialize;
use tokio::{sync::watch, task::spawn_blocking, time::timeout};

const RETRY: Duration = Duration::from_secs(1);

/// Writes off the main thread, so that a slow disk never delays a fence.
#[derive(Clone)]
pub struct FileStore<T> {
    wanted: watch::Sender<Option<T>>,
    written: watch::Receiver<Option<T>>,
}

impl<T: Clone + PartialEq + Serialize + Send + Sync + 'static> FileStore<T> {
    pub fn start(path: PathBuf) -> Self {
        let (wanted, mut next) = watch::channel(None::<T>);
        let (done, written) = watch::channel(None);
        tokio::spawn(async move {
            let mut failing = false;
            loop {
                let _ = timeout(if failing { RETRY } else { Duration::MAX }, next.changed()).await;
                let value = next.borrow_and_update().clone();
                if let Some(value) = value.clone() {
                    let target = path.clone();
                    let result = spawn_blocking(move || write(&target, &value)).await;
                    if let (Ok(Err(error)), false) = (&result, failing) {
                        tracing::error!(%error, "cannot write {}", path.display());
                    }
                    failing = !matches!(result, Ok(Ok(())));
                }
                // A failed write does not block a promotion, or there would be no primary.
                if done.send(value).is_err() {
                    return;
                }
            }
        });
        Self { wanted, written }
    }

    pub fn save(&self, value: T) {
        self.wanted.send_replace(Some(value));
    }

    pub async fn flushed(&self) {
        let _ = self.written.clone().wait_for(|written| *written == *self.wanted.borrow()).await;
    }
}

/// Replaces the file in one step, and waits for the disk.
pub fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let partial = path.with_extension("partial");
    let mut file = File::create(&partial)?;
    file.write_all(&serde_json::to_vec(value)?)?;
    file.sync_data()?;
    fs::rename(partial, path)?;
    path.parent().map_or(Ok(()), |directory| File::open(directory)?.sync_all())
}
