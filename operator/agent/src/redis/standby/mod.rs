//! The link to the peer in `spec.standby`. `larder_protocol::standby` has the decisions.
//!
//! | Module | Job |
//! |---|---|
//! | `coordinator` | Runs the tasks below, and gives them and the engine their duties |
//! | `connection` | Dials the peer, and sends and receives the messages |
//! | `poller` | Asks the peer for its status |
//! | `relay` | Lets this pod's engine replicate from the peer |
//! | `server`, `siblings` | Answer the peer, or pass its request to the pod that can |
//! | `feeder` | Sends the peer this pod's replication stream |
//!
//! The tasks run on the gate's threads, so that no stream delays a heartbeat.

mod connection;
mod coordinator;
mod feeder;
mod poller;
mod relay;
mod server;
mod siblings;

pub use coordinator::StandbyCoordinator;
