//! Decides the next task for a backup, or for the removal of its files. No I/O.

mod backup;
mod progress;
mod removal;
mod start;
mod upload;

pub use backup::plan;
pub use progress::{Plan, PodAction, Progress};
pub use removal::{REMOVAL_RETRY, removal_failing};
