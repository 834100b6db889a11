//! `cargo xtask bench scale`: what a crowd of clusters costs the operator, and what the agent costs a pod.

mod agent;
mod cluster_set;
mod creation;
mod creation_worker;
mod latency;
mod readings;
mod resource_usage;
mod table;
mod throughput;
mod unrelated_objects;

use std::{env, time::Duration};

fn main() {
    let words = Vec::from_iter(env::args().skip(1));
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["race", size, a, b, c] => creation::run(size.parse().unwrap(), [a, b, c]),
        ["costs", size, quiet] => {
            resource_usage::measure(size.parse().unwrap(), Duration::from_secs(quiet.parse().unwrap()))
        }
        [role @ (creation_worker::LARGE | creation_worker::PLAIN | creation_worker::SMALL), size] => {
            creation_worker::run(role, size.parse().unwrap())
        }
        _ => panic!("run this through `cargo xtask bench scale`"),
    }
}
