//! Decides what to write and what to tell the agents. [`plan`] is a pure function of the snapshot and the time.

mod bootstrap;
mod children;
mod claims;
mod cluster;
mod credentials;
mod follow;
mod last_backup;
mod request_rules;
mod requests;
mod restore;
mod retention;
mod rollout;
mod schedule;
mod slots;
mod step;

pub use bootstrap::BootstrapState;
pub use children::{Resources, SharedResources};
pub use claims::ClaimChange;
pub use cluster::{Plan, plan};
pub use last_backup::{LastBackup, last_backup_failing};
pub use requests::is_pending;
pub use retention::Disposal;
pub use schedule::{BACKUP_FAILING, SchedulePlan};
pub use slots::unreported_losses;
pub use step::DisruptiveStep;
