//! Tests of the operator's plans for a sharded cluster.

mod balance;
mod fixtures;
mod placement;
mod repairs;
