//! What the cluster tests and the benchmarks share. They run inside a lab, against the operator as the chart
//! installs it.
//!
//! A method that cannot do its job panics, which fails the test and prints the state of its namespace. Those that
//! are meant for [`eventually`] return a `Result` instead.

mod api;
mod bystanders;
mod failures;
mod memcached;
pub mod operator;
pub mod publisher;
mod redis_cluster;
mod resource;
mod traces;
pub mod webhook;
mod world;
mod writer;

use std::time::{Duration, Instant};

pub use bystanders::Bystanders;
pub use memcached::Memcached;
pub use publisher::Publisher;
pub use redis_cluster::{RedisCluster, connect};
pub use resource::Resource;
use serde_json::Value;
pub use traces::Trace;
pub use world::World;
pub use writer::{Ack, Habit, Ledger, Writer};

/// Generous, since it only decides how soon a failure shows.
const PATIENCE: Duration = Duration::from_secs(180);

/// Waits until `attempt` succeeds.
#[track_caller]
pub fn eventually<T>(what: &str, attempt: impl FnMut() -> anyhow::Result<T>) -> T {
    match larder_lab::wait_for(what, PATIENCE, attempt) {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}

/// Watches for this long that `check` keeps succeeding.
#[track_caller]
pub fn throughout(seconds: u64, what: &str, mut check: impl FnMut() -> anyhow::Result<()>) {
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

/// The body of the answer.
pub fn http_get(address: std::net::SocketAddr, path: &str) -> anyhow::Result<String> {
    use std::io::{Read, Write};
    let mut socket = std::net::TcpStream::connect_timeout(&address, Duration::from_secs(2))?;
    socket.set_read_timeout(Some(Duration::from_secs(30)))?;
    socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut answer = String::new();
    socket.read_to_string(&mut answer)?;
    Ok(answer.split_once("\r\n\r\n").map_or("", |(_, body)| body).into())
}
