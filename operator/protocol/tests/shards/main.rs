//! The plans for a sharded cluster, as functions.

mod balance;
mod nodes;
mod placement;
mod situations;
