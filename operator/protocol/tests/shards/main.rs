//! The plans for a sharded cluster, as functions.

mod balance;
mod fixtures;
mod placement;
mod repairs;
