//! A real Kubernetes cluster on one Linux machine, with no Docker.
//!
//! A lab is four *hosts*: the control plane and three nodes. Each is one process, PID 1 of its own PID, network and
//! mount namespaces, which supervises that host's programs. Nothing else keeps those namespaces alive, so ending the
//! four processes removes every pod, mount and link. The rest of a lab is a folder in the cache and the nodes' cgroups.

mod add_ons;
mod addresses;
mod cache;
mod cgroup;
mod clients;
mod command;
mod control_plane;
mod daemon;
mod dns;
mod enter;
mod faults;
mod firewall;
mod host;
mod image;
mod init;
mod lab;
mod lifecycle;
mod manifests;
mod network;
mod node;
mod outside;
mod pods;
mod porcupine;
mod process;
mod storage;
mod tools;
mod tunnel;
mod wait;
mod wan;

pub use add_ons::{ArgoCd, CertManager, OPM_IMAGE, Ocm, Olm, OlmV1, Peer, PrometheusOperator, SimulatedNodes};
pub use addresses::IpFamily;
pub use cache::{cache_dir, cached_dir, lock};
pub use clients::ClientLibrary;
pub use command::Run;
pub use daemon::Daemon;
pub use firewall::Firewall;
pub use host::NODES;
pub use image::{Image, ImageConfig, Rootfs, sha256, shared_libraries};
pub use init::run_helper_if_asked;
pub use lab::{DEFAULT_NAME, Lab, NAME_VARIABLE, REGISTRY};
pub use lifecycle::{Variant, download, require_root};
pub use outside::Outside;
pub use pods::PodProcess;
pub use porcupine::{Operation, Porcupine};
pub use process::Process;
pub use tools::Toolset;
pub use wait::wait_for;
pub use wan::Wan;
