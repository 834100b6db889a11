//! The engine: its config, its process, and the connection over which it is steered.

mod accounts;
mod config;
mod driver;
mod evict;
mod info;
mod supervisor;

use std::path::{Path, PathBuf};

pub use accounts::{Accounts, OPERATOR_USER, sha256};
pub use driver::News;
use larder_protocol::launch::AGENT_DIR;
pub use supervisor::Supervisor;

pub fn socket_path() -> PathBuf {
    Path::new(AGENT_DIR).join("engine.sock")
}
