//! A model of an engine's files: on a volume, or in a local copy on the pod's own disk.

use std::time::Duration;

use larder_protocol::failover::{LocalCopy, Position};

use crate::{
    history::KeySet,
    world::{DisabledSafeguard, World, ms, trace},
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Volume {
    pub keys: KeySet,
    /// The data that survives a power cut, and when it was synced.
    pub synced: (KeySet, Duration),
    pub position: Option<Position>,
    /// The volume was taken from a running engine, and its data has not been replaced since.
    pub is_old_copy: bool,
    /// The same for a volume that was restored from a snapshot.
    pub is_rolled_back: bool,
    /// No engine can load it.
    pub is_damaged: bool,
    pub snapshot: (KeySet, Option<Position>),
}

impl World {
    pub fn volume(&mut self, pod: usize) -> Option<&mut Volume> {
        let it = &mut self.pods[pod];
        if it.has_volume { Some(&mut self.volumes[it.ordinal]) } else { it.local_copy.as_mut() }
    }

    /// The file gets each write at once, and is synced each second.
    pub fn append_to_file(&mut self, pod: usize) {
        let (now, keys, unsaved) = (self.now, self.engine(pod).keys, self.engine(pod).unsaved);
        if let Some(volume) = self.volume(pod).filter(|_| !unsaved) {
            volume.keys = keys;
            if now >= volume.synced.1 + ms(1000) {
                volume.synced = (keys, now);
            }
        }
    }

    pub fn set_local_copy(&mut self, pod: usize, wanted: bool) {
        let Some(engine) = &mut self.pods[pod].engine else { return };
        if !wanted {
            engine.local_copy = LocalCopy::Off;
            self.pods[pod].local_copy = None;
        } else if self.setup.disabled_safeguard == Some(DisabledSafeguard::LocalCopy) {
            engine.local_copy = LocalCopy::Failed;
        } else {
            engine.local_copy = LocalCopy::Saving;
            self.finish_local_copy_soon(pod);
        }
    }

    fn finish_local_copy_soon(&mut self, pod: usize) {
        self.as_engine(self.setup.save_time, pod, move |world| {
            let (now, engine) = (world.now, world.engine(pod));
            if engine.loading {
                return world.finish_local_copy_soon(pod);
            }
            if engine.local_copy == LocalCopy::Saving {
                engine.local_copy = LocalCopy::Saved;
                let (keys, position) = (engine.keys, engine.last_position);
                world.pods[pod].local_copy = Some(Volume { keys, synced: (keys, now), position, ..Volume::default() });
                world.counters.add("local copies", 1);
            }
        });
    }

    pub fn set_files_aside(&mut self, pod: usize) {
        if self.pods[pod].engine.is_none() {
            trace!(self, "{}: sets its files aside", self.pods[pod].uid);
            self.counters.add("files set aside", 1);
            self.check_discard(pod, None);
            self.volume(pod)
                .into_iter()
                .for_each(|volume| *volume = Volume { snapshot: volume.snapshot, ..Volume::default() });
            self.pods[pod].local_copy = None;
        }
    }
}
