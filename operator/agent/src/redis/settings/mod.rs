//! Where the agent reads its passwords and settings from when no operator is connected.

pub mod cache;
pub mod secret;
