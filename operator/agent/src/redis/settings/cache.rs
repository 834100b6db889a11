//! Saves the active settings for the next start of this container, since the mounted Secret may be a minute behind.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use larder_protocol::{settings::SettingsState, wire::Settings};

/// In memory. It lasts as long as the pod.
pub const PATH: &str = "/dev/shm/larder-settings.json";

pub fn save(path: &Path, settings: &SettingsState) -> io::Result<()> {
    let partial = path.with_extension("new");
    let mut file = fs::OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&partial)?;
    file.write_all(&serde_json::to_vec(settings)?)?;
    fs::rename(partial, path)
}

pub fn load(path: &Path, mounted: &Settings) -> SettingsState {
    let saved = fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    SettingsState::at_start(mounted.clone(), saved)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saved_settings_are_used_until_the_mounted_ones_change() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("settings.json");
        let [first, second, third] = [1, 2, 3].map(|fence_ms| Settings { fence_ms, ..Settings::default() });
        assert_eq!(load(&path, &first).active(), &first);
        save(&path, &SettingsState::from((first.clone(), second.clone()))).unwrap();
        assert_eq!((load(&path, &first).active(), load(&path, &third).active()), (&second, &third));
    }
}
