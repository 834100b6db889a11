//! How long no pod takes writes, with a fence time of 2 s and a good network. Routing is not counted.

use std::time::Duration;

use super::{
    FOREVER,
    StorageKind::{Memory, Volumes},
    play,
};
use crate::{
    faults::{ClusterFault, PodFault},
    world::{World, ms, secs},
};

crate::tests![
    a_switchover_stops_writes_for_under_50_ms,
    an_eviction_stops_writes_for_under_50_ms,
    an_engine_crash_stops_writes_for_under_300_ms,
    a_primary_that_is_cut_off_is_replaced_in_under_3_s,
];

fn gap_is_under(limit: Duration, cause: impl Fn(&mut World)) {
    for (pods, storage) in [(2, Memory), (3, Memory), (3, Volumes), (5, Volumes)] {
        play(pods, storage, |world| {
            cause(world);
            let gap = world.expect_new_primary();
            assert!(gap < limit, "{gap:?} with {pods} pods");
        });
    }
}

fn a_switchover_stops_writes_for_under_50_ms() {
    gap_is_under(ms(50), |world| {
        world.inject_cluster_fault(ClusterFault::Switchover(1));
        world.expect("writes stop", |world| world.serving().is_none());
    });
}

fn an_eviction_stops_writes_for_under_50_ms() {
    gap_is_under(ms(50), |world| {
        world.inject(0, PodFault::Evict(ms(0)));
        world.expect("writes stop", |world| world.serving().is_none());
    });
}

fn an_engine_crash_stops_writes_for_under_300_ms() {
    gap_is_under(ms(300), |world| world.inject(0, PodFault::CrashEngine));
}

fn a_primary_that_is_cut_off_is_replaced_in_under_3_s() {
    gap_is_under(secs(3), |world| world.inject(0, PodFault::Isolate(FOREVER)));
}
