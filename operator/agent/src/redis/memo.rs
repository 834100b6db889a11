//! The settings in force, for the next run of this container.
//!
//! The mounted Secret lags behind the operator's word by up to a minute. A container that restarted in that time
//! would otherwise let a removed user back in.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use larder_protocol::wire::Settings;

/// In memory, and lasts as long as the pod.
pub const PATH: &str = "/dev/shm/larder-settings.json";

pub fn write(path: &Path, mounted: &Settings, in_force: &Settings) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = fs::OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(&serde_json::to_vec(&(mounted, in_force))?)?;
    fs::rename(draft, path)
}

/// The memo counts only while the mounted settings are still those that it had overtaken.
pub fn newest(path: &Path, mounted: &Settings) -> Settings {
    let memo = fs::read(path).ok().and_then(|bytes| serde_json::from_slice::<(Settings, Settings)>(&bytes).ok());
    memo.filter(|(overtaken, _)| overtaken == mounted).map_or_else(|| mounted.clone(), |(_, in_force)| in_force)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memo_wins_until_the_mounted_settings_move_on() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("memo.json");
        let [first, second, third] = [1, 2, 3].map(|fence_ms| Settings { fence_ms, ..Settings::default() });
        assert_eq!(newest(&path, &first), first);
        write(&path, &first, &second).unwrap();
        assert_eq!((newest(&path, &first), newest(&path, &third)), (second, third));
    }
}
