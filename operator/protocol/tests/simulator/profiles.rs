//! Turns a seed into a cluster and a kind of fault.

use crate::{
    engine::Stall,
    faults::{ClusterFault, PodFault},
    invariants::Guarantee,
    operator::HANG,
    rng::Rng,
    world::{DisabledSafeguard, Setup, World, ms, secs},
};

pub fn run(seed: u64, disabled_safeguard: Option<DisabledSafeguard>, traced: bool) -> World {
    let mut rng = Rng::new(!seed);
    let (guarantee, faults): (_, fn(&mut World)) = match seed % 10 {
        0 => (Guarantee::NoLoss, planned_changes),
        1 | 2 => (Guarantee::ConfirmedSurvive, single_losses),
        3 if seed % 30 == 3 => (Guarantee::NoFailedWrite, control_plane_outage),
        3 if seed % 30 == 13 => (Guarantee::KeepsData, memory_exhaustion),
        4 => (Guarantee::KeepsData, starvation),
        _ => (Guarantee::BoundedLoss, all_faults),
    };
    let volumes = rng.percent(50);
    let pods = rng.pick(&[1, 2, 2, 2, 3, 3, 3, 3, 4, 5]);
    let gated = rng.percent(50);
    let needs_replica = guarantee == Guarantee::ConfirmedSurvive || (seed % 30 == 13 && !gated);
    let setup = Setup {
        pods: if needs_replica { pods.max(2) } else { pods },
        volumes,
        fence: ms(rng.pick(&[1000, 2000, 2000, 2000, 3000])),
        skew: rng.pick(&[0, 10, 50]),
        traffic: rng.pick(&[0, 5, 50, 100, 100, 100]),
        save_time: ms(rng.pick(&[20, 300, 3000])),
        guarantee: guarantee.min(Guarantee::NoLoss).max(Guarantee::ConfirmedSurvive),
        gated,
        sharded: seed % 7 < 2,
        disabled_safeguard,
        standby: None,
        traced,
    };
    let mut world = World::new(seed, setup);
    // Some clusters get their faults before they have ever had a primary.
    if guarantee > Guarantee::BoundedLoss || rng.percent(85) {
        world.converge();
    }
    world.setup.guarantee = guarantee;
    faults(&mut world);
    world.heal();
    world.converge();
    // Now and then, long enough for every node's idle read of the Lease.
    world.check_quiescence(if rng.percent(3) { secs(35) } else { world.operator.fence });
    world
}

fn all_faults(world: &mut World) {
    world.choose_chaos();
    world.inject_cluster_fault(ClusterFault::SnapshotVolumes);
    world.inject_cluster_fault(ClusterFault::BackUpLease);
    for _ in 0..world.rng.between(4, 20) {
        world.some_pod().into_iter().for_each(|pod| world.inject_random_fault(pod));
        let pause = if world.rng.percent(30) { world.rng.millis(0, 30) } else { world.some_time() / 2 };
        world.run_for(pause);
    }
    let last = world.some_time();
    world.run_for(last);
}

/// Changes of spec overlap. An eviction waits for a settled cluster, as the disruption budget makes it.
fn planned_changes(world: &mut World) {
    for _ in 0..world.rng.between(1, 4) {
        let span = world.some_time();
        world.lag_all(ms(100), secs(60));
        if world.rng.percent(35) {
            world.converge();
            world.some_pod().into_iter().for_each(|pod| world.inject(pod, PodFault::Evict(span)));
        } else {
            world.change_spec();
        }
        world.run_for(span);
    }
    world.converge();
}

/// One pod or node at a time is lost from a healthy shard, whose replicas lag by different amounts.
fn single_losses(world: &mut World) {
    for _ in 0..2 {
        world.lag_all(world.operator.fence / 4, secs(60));
        let (before, span) = (world.rng.millis(300, 1500), world.some_time());
        world.run_for(before);
        let fault = world.rng.pick(&[
            PodFault::CrashEngine,
            PodFault::CrashContainer,
            PodFault::PowerCut(span),
            PodFault::LoseVolume,
            PodFault::Isolate(span),
            PodFault::Isolate(span * 2),
            PodFault::FreezeAgent(span),
            PodFault::StallEngine(Stall::Frozen, span + HANG / 2),
        ]);
        world.some_pod().into_iter().for_each(|pod| world.inject(pod, fault));
        world.run_for(span + HANG / 2);
        world.heal();
        world.converge();
    }
}

/// Any set of pods stalls, hangs or is short of CPU.
fn starvation(world: &mut World) {
    for _ in 0..world.rng.between(1, 6) {
        for pod in world.running().collect::<Vec<_>>() {
            let span = world.some_time();
            let faults = [
                PodFault::Stop(span),
                PodFault::Starve(span * 3),
                PodFault::FreezeAgent(span),
                PodFault::StallEngine(Stall::Frozen, span + HANG / 2),
            ];
            if world.rng.percent(60) {
                let fault = world.rng.pick(&faults);
                world.inject(pod, fault);
            }
        }
        let pause = world.some_time();
        world.run_for(pause);
    }
}

/// Under cgroup v2, running out of memory ends the whole container.
fn memory_exhaustion(world: &mut World) {
    let (effect, span) =
        (world.rng.pick(&[PodFault::CrashEngine, PodFault::CrashContainer]), world.rng.millis(2000, 30_000));
    world.run_for(secs(10));
    world.inject_cluster_fault(ClusterFault::KillerCommand(effect, span));
    world.run_for(span);
}

fn control_plane_outage(world: &mut World) {
    let span = world.rng.millis(5_000, 65_000);
    match world.rng.between(0, 3) {
        0 => world.inject_cluster_fault(ClusterFault::OperatorOutage(span)),
        1 => world.some_pod().into_iter().for_each(|pod| world.inject(pod, PodFault::CutFromApi(span))),
        _ => world.inject_cluster_fault(ClusterFault::ApiOutage(span)),
    }
    world.run_for(span);
}
