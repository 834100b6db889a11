//! In one lab: the operator's memory, writes and delays through the life of a crowd, and the agent's cost.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use larder_e2e::{World, operator};

use crate::{
    agent,
    crowd::Crowd,
    gauges::{self, Audit, Reconciles, peak_mib, resident_mib},
    probes::{Delays, Probes},
    row::{at_most, note},
    strangers, throughput,
};

pub fn measure(size: usize, quiet: Duration) {
    let world = World::bare();
    operator::leader();
    sleep(Duration::from_secs(10));
    at_most("The operator's resident memory, idle", resident_mib(&world), 20.0, "MiB");
    agent::measure(&world);
    throughput::measure(&world);

    let (probes, idle) = (Probes::start(&world), resident_mib(&world));
    let (worlds, mut audit) = ([(); 10].map(|()| World::bare()), Audit::from_now(&world));
    let (few, crowd) = (Crowd::new(&worlds[..1], size / 10), Crowd::new(&worlds, size));
    let small = Creation::of(&few, &probes, false, &mut audit);
    few.delete();
    let large = Creation::of(&crowd, &probes, true, &mut audit);
    for (size, Creation { mib, .. }) in [(few.size, &small), (size, &large)] {
        note(&format!("The memory that {size} clusters add"), &format!("{:.1} MiB", mib - idle));
    }
    at_most("Ten times the clusters: the added memory", (large.mib - idle) / (small.mib - idle), 10.0, "times");
    at_most("Meanwhile: the slowest of some spec changes", large.delays.change, 1.0, "s");
    let routing = large.delays.routing.expect("the storm was too short");
    at_most("Meanwhile: from a new primary to its route", routing, 1.0, "s");
    at_most("Meanwhile: reconcile p99, as the bound of its bucket", large.percentile_99, 2.0, "s");
    at_most("Peak memory so far", peak_mib(&world), 64.0, "MiB");

    at_rest(&crowd, &mut audit, quiet);
    let elsewhere = World::bare();
    upheavals(&crowd, &elsewhere, &mut audit);
    let (deleting, delays) = probes.during(false, || crowd.delete());
    note("Deleting them, half with finalizers, until nothing is left", &format!("{deleting:.1} s"));
    at_most("Meanwhile: the slowest of some spec changes", delays.change, 1.0, "s");
}

/// What it cost the operator to make a crowd.
struct Creation {
    /// Once the operator rests.
    mib: f64,
    percentile_99: f64,
    delays: Delays,
}

impl Creation {
    fn of(crowd: &Crowd, probes: &Probes, fail: bool, audit: &mut Audit) -> Self {
        let before = Reconciles::now();
        let ((), delays) = probes.during(fail, || crowd.create());
        let percentile_99 = Reconciles::now().percentile_99_since(&before);
        crowd.wait_converged(audit);
        Self { mib: resident_mib(&crowd.worlds[0]), percentile_99, delays }
    }
}

fn at_rest(crowd: &Crowd, audit: &mut Audit, quiet: Duration) {
    let leader = gauges::process(&crowd.worlds[0], &operator::leader());
    let (started, used) = (Instant::now(), leader.cpu_time().unwrap());
    audit.take();
    sleep(quiet);
    let share = leader.cpu_time().unwrap().saturating_sub(used).div_duration_f64(started.elapsed());
    at_most(&format!("Converged, for {quiet:?}: writes other than the lead"), audit.take().len() as f64, 0.0, "");
    at_most("Converged: the leader's share of a core", share * 100.0, 1.0, "%");
    let before = Reconciles::now();
    crowd.touch_some();
    at_most(
        "Converged: reconcile p99, as the bound of its bucket",
        Reconciles::now().percentile_99_since(&before),
        0.1,
        "s",
    );
}

fn upheavals(crowd: &Crowd, elsewhere: &World, audit: &mut Audit) {
    let mut restart = || {
        audit.take();
        operator::stop();
        operator::start();
        let writes = crowd.wait_converged(audit);
        (writes, peak_mib(&crowd.worlds[0]))
    };
    let (writes, peak) = restart();
    at_most("A restart: writes other than the lead", writes as f64, 0.0, "");
    at_most("A restart: peak memory", peak, 64.0, "MiB");
    let strangers = crowd.size * 10;
    strangers::add(elsewhere, strangers);
    let (_, peak) = restart();
    at_most(&format!("The same beside {strangers} unrelated Secrets, and as many pods"), peak, 64.0, "MiB");
    // It remembers no version from before its start, so every watch must list again.
    crowd.worlds[0].lab.stop_api_server().unwrap();
    crowd.worlds[0].lab.start_api_server().unwrap();
    crowd.wait_converged(audit);
    at_most("Then a restart of the API server: peak memory", peak_mib(&crowd.worlds[0]), 64.0, "MiB");
}
