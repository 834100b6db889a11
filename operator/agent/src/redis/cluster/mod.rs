//! What the engine's cluster mode adds to a replication group. `larder_protocol::shards::agent` has the decisions.
//!
//! | Module | Job |
//! |---|---|
//! | `coordinator` | Feeds the state machine, and carries out its actions |
//! | `startup` | The files and settings that an engine starts with |
//! | `role`, `commands`, `pause` | Gives the engine its role, with `CLUSTER` commands |
//! | `ports` | The bus, and the ports for clients and for other engines |
//! | `placeholder`, `tunnel` | Replication from a server that is not a primary of the cluster |
//! | `standby_reads` | The slots that a standby's engine serves |
//! | `discovery` | Introduces the engine to the other pods |
//! | `migration` | Moves slots |

mod commands;
mod coordinator;
mod discovery;
mod migration;
mod pause;
mod placeholder;
mod ports;
mod role;
mod standby_reads;
mod startup;
mod tunnel;

pub use coordinator::{ShardCoordinator, ShardEffect};
