//! The plans for a sharded cluster, as functions.

mod balance;
mod placement;
mod situations;
