//! Other projects' controllers, which a test can start in its lab.

mod argo_cd;
mod cert_manager;
mod ocm;
mod olm;
mod olm_v1;
mod peers;
mod prometheus_operator;
mod simulated_nodes;

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

pub use self::argo_cd::ArgoCd;
pub use self::cert_manager::CertManager;
pub use self::ocm::Ocm;
pub use self::olm::{OPM_IMAGE, Olm};
pub use self::olm_v1::OlmV1;
pub use self::peers::Peer;
pub use self::prometheus_operator::PrometheusOperator;
pub use self::simulated_nodes::SimulatedNodes;

/// The first folder on `PATH` that has all these files. It is for programs that cannot be built from a pinned module.
fn folder_on_path(files: &[&str]) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).find(|folder| files.iter().all(|file| folder.join(file).is_file()));
    found.with_context(|| format!("no folder on PATH has {}", files.join(", ")))
}
