//! `cargo xtask bench scale`: what a crowd of clusters costs the operator, and what the agent costs a pod.

mod agent;
mod crowd;
mod gauges;
mod probes;
mod row;
mod strangers;

use std::{
    env,
    thread::sleep,
    time::{Duration, Instant},
};

use larder_e2e::{World, operator};

use crate::{
    crowd::Crowd,
    gauges::{Audit, Reconciles, peak_mib, resident_mib},
    probes::Probes,
    row::{at_most, note},
};

fn main() {
    let [size, quiet] = [1, 2].map(|place| env::args().nth(place).unwrap().parse::<usize>().unwrap());
    let world = World::bare();
    println!("| Measure | Result | Target |\n|---|---|---|");
    operator::leader();
    sleep(Duration::from_secs(10));
    at_most("The operator's resident memory, idle", resident_mib(&world), 20.0, "MiB");
    agent::measure(&world);

    let (probes, idle) = (Probes::start(&world), resident_mib(&world));
    let (worlds, mut audit) = ([(); 10].map(|()| World::bare()), Audit::from_now(&world));
    let few = Crowd::new(&worlds[..1], size / 10);
    let few_seconds = few.create();
    few.wait_converged(&mut audit);
    let few_mib = resident_mib(&world) - idle;
    note(&format!("Creating {} clusters", size / 10), &format!("{few_seconds:.1} s, and {few_mib:.1} MiB more"));
    let pattern = few.family();
    few.delete();

    let (crowd, before) = (Crowd::new(&worlds, size), Reconciles::now());
    let (seconds, delays) = probes.during(true, || crowd.create());
    let storm = Reconciles::now().percentile_99_since(&before);
    crowd.wait_converged(&mut audit);
    let mib = resident_mib(&world) - idle;
    note(&format!("Creating {size} clusters"), &format!("{seconds:.1} s, and {mib:.1} MiB more"));
    at_most("Ten times the clusters: the time", seconds / few_seconds, 12.0, "times");
    at_most("Ten times the clusters: the added memory", mib / few_mib, 10.0, "times");
    at_most("Meanwhile: the slowest of some spec changes", delays.change, 1.0, "s");
    at_most("Meanwhile: from a new primary to its route", delays.routing.expect("the storm was too short"), 1.0, "s");
    at_most("Meanwhile: reconcile p99, as the bound of its bucket", storm, 2.0, "s");
    at_most("Peak memory so far", peak_mib(&world), 64.0, "MiB");

    at_rest(&crowd, &mut audit, Duration::from_secs(quiet as u64));
    let elsewhere = World::bare();
    upheavals(&crowd, &elsewhere, &mut audit);
    let (deleting, delays) = probes.during(false, || crowd.delete());
    note("Deleting them, half with finalizers, until nothing is left", &format!("{deleting:.1} s"));
    at_most("Meanwhile: the slowest of some spec changes", delays.change, 1.0, "s");

    strangers::remove(&elsewhere);

    operator::stop();
    let plain = crowd.create_by_hand(&pattern);
    note("A plain client writing the same objects", &format!("{plain:.1} s"));
    at_most("Creating, against the plain client", seconds / plain, 1.5, "times");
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
