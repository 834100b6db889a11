//! `cargo xtask bench scale`: what a crowd of clusters costs the operator, and what the agent costs a pod.

mod agent;
mod costs;
mod crowd;
mod gauges;
mod probes;
mod race;
mod racer;
mod row;
mod strangers;
mod throughput;

use std::{env, time::Duration};

fn main() {
    let words = Vec::from_iter(env::args().skip(1));
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["race", size, a, b, c] => race::run(size.parse().unwrap(), [a, b, c]),
        ["costs", size, quiet] => costs::measure(size.parse().unwrap(), Duration::from_secs(quiet.parse().unwrap())),
        [role @ (racer::LARGE | racer::PLAIN | racer::SMALL), size] => racer::run(role, size.parse().unwrap()),
        _ => panic!("run this through `cargo xtask bench scale`"),
    }
}
