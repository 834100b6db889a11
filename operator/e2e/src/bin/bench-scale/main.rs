//! `cargo xtask bench scale`: the operator's memory and speed with many clusters, and the agent's cost to a pod.

mod agent;
mod cluster_set;
mod creation;
mod latency;
mod readings;
mod resource_usage;
mod simulated_agents;
mod unrelated_objects;

use std::{env, time::Duration};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

fn main() {
    // Each simulated agent takes a socket.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let words = Vec::from_iter(env::args().skip(1));
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        [role @ ("operator" | "plain"), size] => creation::measure(size.parse().unwrap(), role == "plain"),
        ["usage", size, quiet] => {
            resource_usage::measure(size.parse().unwrap(), Duration::from_secs(quiet.parse().unwrap()))
        }
        _ => panic!("run this through `cargo xtask bench scale`"),
    }
}
