//! One side of the [race](crate::race). It prints when each of its creations began and ended.

use std::{process, thread::sleep, time::Duration};

use larder_e2e::{World, api, operator};

use crate::{crowd::Crowd, race::now};

pub const LARGE: &str = "large";
pub const PLAIN: &str = "plain";
/// It creates its crowd again and again.
pub const SMALL: &str = "small";

/// For Kubernetes to finish with what was deleted, which would otherwise slow the next creation.
const REST: Duration = Duration::from_secs(6);

pub fn run(role: &str, size: usize) {
    operator::leader();
    let worlds = Vec::from_iter((0..if role == SMALL { 1 } else { 10 }).map(|_| World::bare()));
    let (sample, crowd) = (Crowd::new(&worlds[..1], 1).unproxied(), Crowd::new(&worlds, size).unproxied());
    // On every side, so that none pays for the first use of a kind.
    sample.create();
    let family = sample.family();
    sample.delete();
    // The lab's administrator is spared the authorisation and flow control that any ordinary client goes through.
    let client = api::operators_client().unwrap();
    if role == PLAIN {
        operator::stop();
    }
    loop {
        sleep(REST);
        let start = now();
        if role == PLAIN {
            crowd.create_by_hand(&family, &client)
        } else {
            crowd.create()
        }
        println!("{:?}", [start, now()]);
        if role != SMALL {
            // The lab is about to be taken down, which is quicker than deleting its namespaces.
            process::exit(0);
        }
        crowd.delete();
    }
}
