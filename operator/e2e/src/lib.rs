//! The harness of the cluster tests and the benchmarks. They run inside a lab, against the operator as the chart
//! installs it. Start with [`TestEnv`], [`RedisCluster`] and [`Writer`].
//!
//! A method that cannot do its job panics, which fails the test and prints the state of its namespace. Methods that
//! are meant to be retried by [`eventually`] return a `Result` instead.

pub mod api;
mod audit_log;
mod dataset;
mod faults;
mod live_caches;
mod load_balancers;
mod local_operator;
mod memcached;
pub mod operator;
mod overwriter;
mod panic_log;
pub mod plain_pod;
pub mod publisher;
mod recorder;
mod redis_cluster;
mod resource;
mod s3;
pub mod samples;
mod sharded_cluster;
mod sharded_dataset;
pub mod table;
mod test_env;
mod traces;
mod two_clusters;
pub mod webhook;
mod writer;

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    time::{Duration, Instant},
};

pub use audit_log::AuditLog;
pub use dataset::Dataset;
pub use live_caches::LiveCaches;
pub use local_operator::LocalOperator;
pub use memcached::Memcached;
pub use overwriter::Overwriter;
pub use publisher::Publisher;
pub use recorder::Recorder;
pub use redis_cluster::{RedisCluster, connect};
pub use resource::{CHILD_KINDS, Resource};
pub use s3::S3;
use serde_json::Value;
pub use sharded_cluster::ShardedCluster;
pub use sharded_dataset::ShardedDataset;
pub use test_env::TestEnv;
pub use traces::Trace;
pub use two_clusters::TwoClusters;
pub use writer::{Ack, WriteHistory, Writer, WriterOptions};

/// The longest that a test waits for anything. It is generous, since only a failing test waits this long.
const WAIT_LIMIT: Duration = Duration::from_secs(180);

/// Waits until `attempt` succeeds.
#[track_caller]
pub fn eventually<T>(what: &str, attempt: impl FnMut() -> anyhow::Result<T>) -> T {
    match larder_lab::wait_for(what, WAIT_LIMIT, attempt) {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}

/// Waits for an operation with no overall time limit, and fails if it makes no progress for [`WAIT_LIMIT`]. `progress`
/// describes the current state, or returns `None` once the operation has finished.
#[track_caller]
pub fn wait_while_progressing(what: &str, mut progress: impl FnMut() -> anyhow::Result<Option<String>>) {
    let mut seen = std::collections::BTreeSet::new();
    let mut is_over = || {
        let Some(state) = progress()? else { return Ok(true) };
        anyhow::ensure!(seen.insert(state.clone()), "{state}");
        Ok(false)
    };
    while !eventually(&format!("{what} to make progress"), &mut is_over) {}
}

/// Fails unless `check` succeeds every time that it is called during `seconds`.
#[track_caller]
pub fn consistently(seconds: u64, what: &str, mut check: impl FnMut() -> anyhow::Result<()>) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(seconds) {
        if let Err(error) = check() {
            panic!("after {:?}, it no longer held that {what}: {error:#}", start.elapsed());
        }
        std::thread::sleep(Duration::from_millis(250));
    }
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("expected a string, found {value}")).to_owned()
}

#[track_caller]
pub fn node_number(pod: &Value) -> u8 {
    text(&pod["spec"]["nodeName"]).trim_start_matches("node").parse().unwrap()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn crane(arguments: &[&str]) -> String {
    larder_lab::Run::read(std::process::Command::new("crane").arg("--insecure").args(arguments)).unwrap()
}

/// Returns the response body.
pub fn http_get(address: SocketAddr, path: &str) -> anyhow::Result<String> {
    Ok(String::from_utf8(http(address, &format!("GET {path}"), "*/*", b"")?.1)?)
}

/// `request` is a method and a path. Returns whether the status was 2xx, and the response body.
fn http(address: SocketAddr, request: &str, accept: &str, body: &[u8]) -> anyhow::Result<(bool, Vec<u8>)> {
    let mut socket = TcpStream::connect_timeout(&address, Duration::from_secs(2))?;
    socket.set_read_timeout(Some(Duration::from_secs(30)))?;
    let head = format!("{request} HTTP/1.0\r\nAccept: {accept}\r\nContent-Length: {}\r\n\r\n", body.len());
    socket.write_all(&[head.as_bytes(), body].concat())?;
    let mut answer = Vec::new();
    socket.read_to_end(&mut answer)?;
    let start = answer.windows(4).position(|four| four == b"\r\n\r\n").map_or(answer.len(), |end| end + 4);
    Ok((answer.get("HTTP/1.0 ".len()) == Some(&b'2'), answer.split_off(start)))
}

/// Prints a measurement with the test's name. The harness would hide what a passing test gives to `println!`.
pub fn report(line: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{test}: {line}\n").as_bytes());
}
