//! The process that creates clusters in one lab of the [creation benchmark](crate::creation). It prints when each
//! creation began and ended.

use std::{process, thread::sleep, time::Duration};

use larder_e2e::{TestEnv, api, operator};

use crate::{cluster_set::ClusterSet, creation::now};

pub const LARGE: &str = "large";
pub const PLAIN: &str = "plain";
/// This role creates and deletes its clusters in a loop.
pub const SMALL: &str = "small";

/// A pause in which Kubernetes finishes earlier deletions, which would otherwise slow the next creation.
const REST: Duration = Duration::from_secs(6);

pub fn run(role: &str, size: usize) {
    operator::leader();
    let envs = Vec::from_iter((0..if role == SMALL { 1 } else { 10 }).map(|_| TestEnv::unlocked()));
    let (sample, clusters) = (ClusterSet::new(&envs[..1], 1).unproxied(), ClusterSet::new(&envs, size).unproxied());
    // Every role first creates one cluster, so that none is timed on the API server's first use of a kind.
    sample.create();
    let children = sample.children();
    sample.delete();
    // Not the lab's administrator, whose requests skip authorisation and flow control.
    let client = api::operator_client().unwrap();
    if role == PLAIN {
        operator::stop();
    }
    loop {
        sleep(REST);
        let start = now();
        if role == PLAIN {
            clusters.create_with_plain_client(&children, &client)
        } else {
            clusters.create()
        }
        println!("{:?}", [start, now()]);
        if role != SMALL {
            // The lab is about to be taken down, which is quicker than deleting its namespaces.
            process::exit(0);
        }
        clusters.delete();
    }
}
