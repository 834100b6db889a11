//! Keeps the engine from starting empty in a cluster that is to be restored.
//!
//! Every pod loads the file, and the first election then picks among pods with data, as after any full restart. It is
//! the Lease that ends this, by showing a first primary, so no lag of the settings can make it happen twice.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
};

use super::stamp::{self, AOF_MANIFEST};

/// On the pod's data volume.
pub const DOWNLOAD: &str = "/data/larder-download.rdb";

/// Says that the files beside it are a download, and may be replaced by another.
const MARKER: &str = "larder-restoring";
const AOF_FOLDER: &str = "appendonlydir";
const AOF_BASE: &str = "appendonly.aof.1.base.rdb";
const SNAPSHOT: &str = "dump.rdb";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    Waiting,
    /// The engine starts from what the task with this ID has downloaded.
    Placed(String),
    Over,
}

pub struct Restore {
    pub stage: Stage,
    pub kept_volume: bool,
    data: PathBuf,
    download: PathBuf,
    persistent: bool,
}

impl Restore {
    pub fn new(wanted: bool, data: PathBuf, download: PathBuf, persistent: bool) -> Self {
        let has_files = persistent && data.join(AOF_MANIFEST).exists();
        let kept_volume = wanted && has_files && (!data.join(MARKER).exists() || stamp::read(&data).is_some());
        let mut restore = Self { stage: Stage::Waiting, kept_volume, data, download, persistent };
        restore.review(wanted && !kept_volume, None);
        restore
    }

    /// Gives whether it has just become over. `epoch` is the Lease's, if that has been read.
    pub fn review(&mut self, wanted: bool, epoch: Option<u64>) -> bool {
        if self.stage == Stage::Over || (wanted && epoch.is_none_or(|epoch| epoch == 0)) {
            return false;
        }
        let placed = (self.stage != Stage::Waiting && !self.persistent).then(|| self.data.join(SNAPSHOT));
        for path in [self.data.join(MARKER), self.download.clone()].into_iter().chain(placed) {
            // Held open, so that a large file is freed on another thread than the one that fences.
            let open = File::open(&path);
            if fs::remove_file(path).is_ok() {
                std::thread::spawn(move || drop(open));
            }
        }
        self.stage = Stage::Over;
        true
    }

    /// Puts the download where the engine looks. For a shard that the backup does not have, none was `found`.
    pub fn place(&mut self, task: &str, found: bool) -> io::Result<()> {
        if self.persistent {
            File::create(self.data.join(MARKER))?;
            File::open(&self.data)?.sync_all()?;
        }
        self.discard();
        if found && self.persistent {
            let folder = self.data.join(AOF_FOLDER);
            fs::create_dir(&folder)?;
            fs::rename(&self.download, folder.join(AOF_BASE))?;
            fs::write(self.data.join(AOF_MANIFEST), format!("file {AOF_BASE} seq 1 type b\n"))?;
            [self.data.join(AOF_MANIFEST), folder].iter().try_for_each(|path| File::open(path)?.sync_all())?;
        } else if found {
            fs::rename(&self.download, self.data.join(SNAPSHOT))?;
        }
        self.stage = Stage::Placed(task.into());
        Ok(())
    }

    /// Removes what was placed, which no engine may be using.
    pub fn discard(&mut self) {
        let _ = (fs::remove_dir_all(self.data.join(AOF_FOLDER)), fs::remove_file(self.data.join(SNAPSHOT)));
        self.stage = Stage::Waiting;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_is_replaced_until_there_is_a_primary_and_then_is_the_volumes_own() {
        let volume = tempfile::tempdir().unwrap();
        let download = volume.path().join("download");
        let start = || Restore::new(true, volume.path().into(), download.clone(), true);
        for content in ["first", "second"] {
            let mut restore = start();
            assert!(!restore.review(true, None) && !restore.review(true, Some(0)) && restore.stage == Stage::Waiting);
            fs::write(&download, content).unwrap();
            restore.place("task", true).unwrap();
        }
        assert!(start().review(true, Some(1)));
        assert!(start().kept_volume && start().stage == Stage::Over);
        assert_eq!(fs::read_to_string(volume.path().join(AOF_FOLDER).join(AOF_BASE)).unwrap(), "second");
    }
}
