//! Replicates from an external server, the *source*, while a cluster has `spec.follow`.

mod finder;
mod follower;
mod history;
mod monitor;
mod relay;

pub use follower::SourceFollower;
