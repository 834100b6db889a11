//! Moves a downloaded backup to where the engine loads it from. `crate::backup` does the download.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
};

use larder_protocol::bootstrap::restore::VolumeContent;

use crate::redis::engine::{
    data_dir::{AOF_FOLDER, AOF_MANIFEST, RDB_SNAPSHOT},
    position_store,
};

/// On the pod's data volume.
pub const DOWNLOAD_PATH: &str = "/data/larder-download.rdb";

/// While this file exists, the data beside it is a download that another download may replace.
const MARKER: &str = "larder-restoring";
const AOF_BASE: &str = "appendonly.aof.1.base.rdb";

pub struct RestoreFiles {
    data: PathBuf,
    download: PathBuf,
    persistent: bool,
}

impl RestoreFiles {
    pub fn new(data: PathBuf, download: PathBuf, persistent: bool) -> Self {
        Self { data, download, persistent }
    }

    pub fn volume_content(&self) -> VolumeContent {
        if !self.persistent || !self.data.join(AOF_MANIFEST).exists() {
            VolumeContent::Empty
        } else if self.data.join(MARKER).exists() && position_store::read(&self.data).is_none() {
            VolumeContent::Download
        } else {
            VolumeContent::Data
        }
    }

    /// Replaces the engine's files with the download, or with nothing.
    pub fn install(&self, has_file: bool) -> io::Result<()> {
        if self.persistent {
            File::create(self.data.join(MARKER))?;
            File::open(&self.data)?.sync_all()?;
        }
        self.discard();
        if has_file && self.persistent {
            let folder = self.data.join(AOF_FOLDER);
            fs::create_dir(&folder)?;
            fs::rename(&self.download, folder.join(AOF_BASE))?;
            fs::write(self.data.join(AOF_MANIFEST), format!("file {AOF_BASE} seq 1 type b\n"))?;
            [self.data.join(AOF_MANIFEST), folder].iter().try_for_each(|path| File::open(path)?.sync_all())?;
        } else if has_file {
            fs::rename(&self.download, self.data.join(RDB_SNAPSHOT))?;
        }
        Ok(())
    }

    /// Deletes the engine's files. No engine may be running.
    pub fn discard(&self) {
        let _ = (fs::remove_dir_all(self.data.join(AOF_FOLDER)), fs::remove_file(self.data.join(RDB_SNAPSHOT)));
    }

    /// Deletes the restore's temporary files. Without a volume, an `installed` download is one of them.
    pub fn clean_up(&self, installed: bool) {
        let snapshot = (installed && !self.persistent).then(|| self.data.join(RDB_SNAPSHOT));
        for path in [self.data.join(MARKER), self.download.clone()].into_iter().chain(snapshot) {
            // Freeing a large file's blocks is slow and happens on the last close, so another thread does that.
            let open = File::open(&path);
            if fs::remove_file(path).is_ok() {
                std::thread::spawn(move || drop(open));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_can_be_replaced_until_the_restore_is_finished() {
        let volume = tempfile::tempdir().unwrap();
        let download = volume.path().join("download");
        let files = RestoreFiles::new(volume.path().into(), download.clone(), true);
        assert_eq!(files.volume_content(), VolumeContent::Empty);
        for content in ["first", "second"] {
            fs::write(&download, content).unwrap();
            files.install(true).unwrap();
            assert_eq!(files.volume_content(), VolumeContent::Download);
        }
        files.clean_up(true);
        assert_eq!(files.volume_content(), VolumeContent::Data);
        assert_eq!(fs::read_to_string(volume.path().join(AOF_FOLDER).join(AOF_BASE)).unwrap(), "second");
    }
}
