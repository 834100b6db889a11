//! The gate: under `durability: Replicated`, the agent serves the client ports and passes each connection to the engine's
//! Unix socket. Under `Async` it serves only outside clients, and a shard's TLS. `larder_protocol::gate` has the decisions.
//!
//! | Module | Job |
//! |---|---|
//! | `ports`, `external` | Opens and closes the ports for inside and outside clients, while one engine process runs |
//! | `listener`, `admission` | Accepts a port's clients, up to their limit |
//! | `relay` | Copies one client's commands and replies, and holds those that must wait |
//! | `rounds` | Asks the engine when the replicas have caught up |
//! | `upstream` | Connects a client to this pod's engine, or to the primary after a handover |
//! | `reply_size` | Keeps a command from the engine if its reply cannot fit into memory |
//! | `state`, `buffer`, `slow_reader` | What all clients share, the bound on their bytes, and clients that do not read |
//!
//! The gate has threads of its own, so that no load delays a heartbeat.

mod admission;
mod buffer;
mod external;
mod listener;
mod ports;
mod relay;
mod reply_size;
mod rounds;
mod slow_reader;
mod state;
mod upstream;

pub use external::ExternalListener;
pub use ports::GatePorts;
pub use rounds::wait_for_replicas;
pub use state::Gate;
