//! One side of the [race](crate::race). It prints when each of its creations began and ended.

use std::{process, thread::sleep, time::Duration};

use larder_e2e::{TestEnv, api, operator};

use crate::{cluster_set::ClusterSet, creation::now};

pub const LARGE: &str = "large";
pub const PLAIN: &str = "plain";
/// It creates its crowd again and again.
pub const SMALL: &str = "small";

/// For Kubernetes to finish with what was deleted, which would otherwise slow the next creation.
const REST: Duration = Duration::from_secs(6);

pub fn run(role: &str, size: usize) {
    operator::leader();
    let envs = Vec::from_iter((0..if role == SMALL { 1 } else { 10 }).map(|_| TestEnv::unlocked()));
    let (sample, clusters) = (ClusterSet::new(&envs[..1], 1).unproxied(), ClusterSet::new(&envs, size).unproxied());
    // On every side, so that none pays for the first use of a kind.
    sample.create();
    let children = sample.children();
    sample.delete();
    // The lab's administrator is spared the authorisation and flow control that any ordinary client goes through.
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
