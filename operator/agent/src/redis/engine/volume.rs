//! The free space in the data folder.

use std::{mem::MaybeUninit, time::Duration};

use larder_protocol::{health::VolumeUsage, launch::DATA_DIR, local_copy::Disk};
use tokio::{sync::watch, task::spawn_blocking, time::sleep};

use super::data_dir;

const INTERVAL: Duration = Duration::from_secs(1);

/// This can block for as long as the volume does.
pub fn measure() -> Option<Disk> {
    let (path, mut stats) = (std::ffi::CString::new(DATA_DIR).ok()?, MaybeUninit::uninit());
    // SAFETY: both pointers are valid, and the call fills `stats` if it succeeds.
    let stats = unsafe { (libc::statfs(path.as_ptr(), stats.as_mut_ptr()) == 0).then(|| stats.assume_init()) }?;
    let bytes = |blocks: u64| blocks * stats.f_bsize as u64;
    Some(Disk {
        // The blocks that are reserved for root are left out, as `df` does for its percentage.
        size: bytes(stats.f_blocks - stats.f_bfree + stats.f_bavail),
        available: bytes(stats.f_bavail),
        in_memory: i128::from(stats.f_type) == i128::from(libc::TMPFS_MAGIC),
    })
}

/// Follows the use of a volume. The node's own disk, which a pod without a volume uses, is the kubelet's business.
pub fn watch(persistent: bool) -> watch::Receiver<Option<VolumeUsage>> {
    let (sender, usage) = watch::channel(None);
    let poll = || {
        let usage = measure().and_then(|disk| VolumeUsage::if_high(disk.size, disk.available));
        usage.inspect(|_| data_dir::remove_set_aside())
    };
    if persistent {
        tokio::spawn(async move {
            loop {
                sender.send_replace(spawn_blocking(poll).await.ok().flatten());
                sleep(INTERVAL).await;
            }
        });
    }
    usage
}
