//! `cargo xtask bench scale`: what a crowd of clusters costs the operator, and what the agent costs a pod.

mod agent;
mod crowd;
mod gauges;
mod probes;
mod row;
mod strangers;
mod throughput;

use std::{
    env,
    thread::sleep,
    time::{Duration, Instant},
};

use larder_e2e::{World, operator};

use crate::{
    crowd::Crowd,
    gauges::{Audit, Reconciles, peak_mib, resident_mib},
    probes::{Delays, Probes},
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
    throughput::measure(&world);

    let (probes, idle) = (Probes::start(&world), resident_mib(&world));
    let (worlds, mut audit) = ([(); 10].map(|()| World::bare()), Audit::from_now(&world));
    let (few, crowd, mut pattern) = (Crowd::new(&worlds[..1], size / 10), Crowd::new(&worlds, size), Vec::new());
    let small = median_of_three(
        || {
            let creation = Creation::of(&few, &probes, false, &mut audit);
            pattern = few.family();
            few.delete();
            creation
        },
        |creation| creation.seconds,
    );
    let large = Creation::of(&crowd, &probes, true, &mut audit);
    for (size, Creation { seconds, cpu_seconds, mib, .. }) in [(few.size, &small), (size, &large)] {
        let cost = format!("{seconds:.1} s, {cpu_seconds:.1} s of the operator's CPU, and {:.1} MiB more", mib - idle);
        note(&format!("Creating {size} clusters"), &cost);
    }
    at_most("Ten times the clusters: the time", large.seconds / small.seconds, 12.0, "times");
    note("Ten times the clusters: the operator's CPU", &format!("{:.1} times", large.cpu_seconds / small.cpu_seconds));
    at_most("Ten times the clusters: the added memory", (large.mib - idle) / (small.mib - idle), 10.0, "times");
    at_most("Meanwhile: the slowest of some spec changes", large.delays.change, 1.0, "s");
    let routing = large.delays.routing.expect("the storm was too short");
    at_most("Meanwhile: from a new primary to its route", routing, 1.0, "s");
    at_most("Meanwhile: reconcile p99, as the bound of its bucket", large.percentile_99, 2.0, "s");
    at_most("Peak memory so far", peak_mib(&world), 64.0, "MiB");

    at_rest(&crowd, &mut audit, Duration::from_secs(quiet as u64));
    let elsewhere = World::bare();
    upheavals(&crowd, &elsewhere, &mut audit);
    let (deleting, delays) = probes.during(false, || crowd.delete());
    note("Deleting them, half with finalizers, until nothing is left", &format!("{deleting:.1} s"));
    at_most("Meanwhile: the slowest of some spec changes", delays.change, 1.0, "s");

    strangers::remove(&elsewhere);

    operator::stop();
    let by_hand = || (few.create_by_hand(&pattern), few.delete()).0;
    let (plain_small, plain) = (median_of_three(by_hand, |seconds| *seconds), crowd.create_by_hand(&pattern));
    note("A plain client writing the same objects", &format!("{plain_small:.1} s and {plain:.1} s"));
    note("Ten times the clusters: the plain client's time", &format!("{:.1} times", plain / plain_small));
    at_most("Creating, against the plain client", large.seconds / plain, 1.5, "times");
}

/// A tenth of the crowd is made in seconds, and one such time is too uneven to divide by.
fn median_of_three<T>(mut run: impl FnMut() -> T, seconds: impl Fn(&T) -> f64) -> T {
    let mut runs = [(); 3].map(|()| run());
    runs.sort_by(|a, b| seconds(a).total_cmp(&seconds(b)));
    let [_, median, _] = runs;
    median
}

/// What it cost the operator to make a crowd.
struct Creation {
    seconds: f64,
    /// This and the memory are read once the operator rests.
    cpu_seconds: f64,
    mib: f64,
    percentile_99: f64,
    delays: Delays,
}

impl Creation {
    fn of(crowd: &Crowd, probes: &Probes, fail: bool, audit: &mut Audit) -> Self {
        let world = &crowd.worlds[0];
        let leader = gauges::process(world, &operator::leader());
        let (before, used) = (Reconciles::now(), leader.cpu_time().unwrap());
        let (seconds, delays) = probes.during(fail, || crowd.create());
        let percentile_99 = Reconciles::now().percentile_99_since(&before);
        crowd.wait_converged(audit);
        let cpu_seconds = leader.cpu_time().unwrap().saturating_sub(used).as_secs_f64();
        Self { seconds, cpu_seconds, mib: resident_mib(world), percentile_99, delays }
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
