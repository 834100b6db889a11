//! Stalls, hangs, memory exhaustion, damaged files and full disks, none of which may cost the last copy of the data.

use std::cell::Cell;

use larder_protocol::{failover::ElectionWait, record::PromotionReason};

use super::{
    FENCE, FOREVER,
    StorageKind::{Memory, Volumes},
    play, play_with,
};
use crate::{
    engine::Stall,
    faults::{ClusterFault, PodFault},
    operator::HANG,
    pod::pod_name,
    world::{World, ms, secs},
};

crate::tests![
    a_stalled_primary_with_no_replica_goes_on_with_its_data,
    a_frozen_primary_is_kept_until_its_successor_serves,
    stalls_of_each_primary_in_turn_stop_moving_the_role,
    a_stall_of_every_pod_changes_nothing,
    a_hung_engine_with_the_last_copy_is_left_alone,
    a_command_that_kills_each_primary_does_not_empty_the_cache,
    a_command_that_kills_containers_through_the_read_service_does_not_empty_the_cache,
    a_pod_with_the_only_copy_survives_a_command_that_kills_it,
    a_survivor_that_needs_a_full_sync_does_not_count_as_a_copy,
    a_local_copy_is_deleted_once_the_group_has_recovered,
    damaged_files_are_set_aside_only_beside_a_primary,
    a_primary_whose_engine_died_during_a_stall_makes_no_pod_discard_its_data,
    a_primary_with_a_full_disk_hands_over_once,
    a_restarted_replica_stops_no_write_while_the_api_server_is_down,
    a_replica_that_voted_before_it_restarted_still_binds_the_primary,
    a_lone_pod_keeps_its_data_through_a_rollout_and_an_eviction,
    a_loss_stays_in_the_record_through_later_failovers,
];

fn engines(world: &World) -> Vec<Option<u64>> {
    world.running().map(|pod| world.pods[pod].engine.as_ref().map(|engine| engine.run)).collect()
}

fn a_stalled_primary_with_no_replica_goes_on_with_its_data() {
    play(2, Memory, |world| {
        let (before, epoch) = (engines(world), world.record().epoch);
        world.inject(1, PodFault::Stop(secs(30)));
        world.expect_eligible(&[]);
        world.inject(0, PodFault::Stop(secs(4)));
        world.run_for(secs(4));
        assert!(world.expect_primary(0) < ms(500));
        assert_eq!((engines(world), world.record().epoch, world.writes_lost()), (before, epoch, 0));
    });
}

fn a_frozen_primary_is_kept_until_its_successor_serves() {
    play(2, Memory, |world| {
        world.drain();
        world.inject(0, PodFault::FreezeAgent(secs(4)));
        world.expect("pod 1 claims", |world| world.record().holder_pod() == Some(&pod_name(1)));
        world.inject(1, PodFault::CrashEngine);
        world.expect_primary(0);
        assert_eq!(world.writes_lost(), 0);
    });
}

fn stalls_of_each_primary_in_turn_stop_moving_the_role() {
    play(3, Memory, |world| {
        let epoch = world.record().epoch;
        for _ in 0..12 {
            let primary = world.serving().and_then(|ordinal| world.pod_at(ordinal)).expect("a primary");
            world.inject(primary, PodFault::Stop(secs(4)));
            world.run_for(secs(12));
        }
        assert!(world.record().epoch <= epoch + 3, "{} epochs", world.record().epoch - epoch);
    });
}

fn a_stall_of_every_pod_changes_nothing() {
    for span in [secs(3), secs(20)] {
        play(3, Memory, |world| {
            let (before, epoch) = (engines(world), world.record().epoch);
            (0..3).for_each(|pod| world.inject(pod, PodFault::Stop(span)));
            world.run_for(span + secs(10));
            assert_eq!((engines(world), world.record().epoch, world.serving()), (before, epoch, Some(0)));
        });
    }
}

fn a_hung_engine_with_the_last_copy_is_left_alone() {
    for pods in [1, 2] {
        play(pods, Memory, |world| {
            (1..pods).for_each(|pod| world.inject(pod, PodFault::PowerCut(FOREVER)));
            world.expect_eligible(&[]);
            let before = engines(world);
            world.inject(0, PodFault::StallEngine(Stall::Frozen, HANG * 3));
            world.expect("the hang is reported", |world| world.status(0).is_some_and(|status| status.hung));
            world.expect_primary(0);
            assert_eq!((engines(world), world.writes_lost()), (before, 0));
        });
    }
}

fn a_command_that_kills_each_primary_does_not_empty_the_cache() {
    for (pods, fault) in
        [2, 3, 5].into_iter().flat_map(|it| [(it, PodFault::CrashEngine), (it, PodFault::CrashContainer)])
    {
        play(pods, Memory, |world| {
            world.setup.save_time = secs(2);
            world.drain();
            let keys = world.history.count(world.history.latest());
            world.inject_cluster_fault(ClusterFault::KillerCommand(fault, secs(40)));
            world.run_for(secs(40));
            world.converge();
            assert_eq!(world.history.count(world.history.latest()), keys);
        });
    }
}

fn a_command_that_kills_containers_through_the_read_service_does_not_empty_the_cache() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        play(3, Memory, |world| {
            world.drain();
            for pod in order {
                while world.status(pod).is_some_and(|status| status.saving) {
                    world.run_for(ms(10));
                }
                world.inject(pod, PodFault::CrashContainer);
                world.run_for(ms(100));
            }
            world.converge();
            assert_eq!(world.writes_lost(), 0, "{order:?}");
        });
    }
}

/// It is the only pod, or its replica has long been away.
fn a_pod_with_the_only_copy_survives_a_command_that_kills_it() {
    for (pods, fault) in [(1, PodFault::CrashEngine), (1, PodFault::CrashContainer), (2, PodFault::CrashEngine)] {
        play_with(pods, Memory, true, |world| {
            if pods > 1 {
                world.inject(1, PodFault::PowerCut(secs(60)));
                world.run_for(secs(40));
            }
            world.inject_cluster_fault(ClusterFault::KillerCommand(fault, secs(10)));
            world.run_for(secs(10));
            world.converge();
            assert_eq!((world.writes_lost(), &world.record().last_loss), (0, &None));
        });
    }
}

/// Pod 2 misses an epoch, so it must flush its data before it can follow the next primary.
fn a_survivor_that_needs_a_full_sync_does_not_count_as_a_copy() {
    let tested = Cell::new(0);
    play(3, Memory, |world| {
        world.inject(2, PodFault::StallEngine(Stall::Script, secs(10)));
        world.inject(0, PodFault::CrashEngine);
        world.expect_primary(1);
        world.expect("pod 0 is in sync", |world| world.pods[0].engine.as_ref().is_some_and(|it| it.link.is_up()));
        world.run_for(ms(100));
        if world.record().takeover.is_some() {
            world.inject(1, PodFault::CrashEngine);
            world.expect_primary(0);
            assert!(world.pods[0].local_copy.is_some());
            tested.set(tested.get() + 1);
        }
    });
    assert!(tested.get() > 0, "no sync was quick enough");
}

fn a_local_copy_is_deleted_once_the_group_has_recovered() {
    play(2, Memory, |world| {
        let copies = |world: &World| world.pods.iter().filter(|pod| pod.local_copy.is_some()).count();
        world.inject(0, PodFault::CrashEngine);
        world.expect_primary(1);
        assert_eq!(copies(world), 1);
        world.run_for(secs(130));
        assert_eq!(copies(world), 0);
    });
}

fn damaged_files_are_set_aside_only_beside_a_primary() {
    play(2, Volumes, |world| {
        world.inject(1, PodFault::DamageFiles);
        world.expect("the files are set aside", |world| !world.volumes[1].is_damaged);
        world.expect_eligible(&[1]);

        world.inject(1, PodFault::PowerCut(secs(5)));
        world.expect_eligible(&[]);
        world.inject(0, PodFault::DamageFiles);
        world.expect_waiting(1, ElectionWait::Pods(vec![pod_name(0)]));
        world.expect_no_primary_for(secs(30));
        assert!(world.volumes[0].is_damaged);
    });
}

/// The agent sends a heartbeat as the primary before it handles the engine's exit.
fn a_primary_whose_engine_died_during_a_stall_makes_no_pod_discard_its_data() {
    play(2, Volumes, |world| {
        world.inject(0, PodFault::FreezeAgent(secs(10)));
        world.run_for(secs(1));
        (0..2).for_each(|pod| world.inject(pod, PodFault::DamageFiles));
        world.run_for(secs(20));
        assert_eq!(world.counters.of("files set aside"), 0);
    });
}

fn a_primary_with_a_full_disk_hands_over_once() {
    play(3, Volumes, |world| {
        (0..2).for_each(|pod| world.inject(pod, PodFault::FillDisk(FOREVER)));
        world.run_for(secs(3));
        world.expect_primary(2);
        world.inject(2, PodFault::FillDisk(FOREVER));
        assert!(!world.run_until(secs(20), |world| world.serving() != Some(2)));
        assert_eq!(world.writes_lost(), 0);
    });
}

fn a_restarted_replica_stops_no_write_while_the_api_server_is_down() {
    play(3, Memory, |world| {
        world.inject_cluster_fault(ClusterFault::ApiOutage(FOREVER));
        world.inject(2, PodFault::CrashEngine);
        world.expect_service_for(secs(20));
    });
    // Until the container is back, the primary cannot tell the replica from one that is cut off.
    play(3, Memory, |world| {
        world.inject_cluster_fault(ClusterFault::ApiOutage(FOREVER));
        world.inject(2, PodFault::CrashContainer);
        world.run_for(secs(7));
        world.expect_service_for(secs(20));
    });
}

fn a_replica_that_voted_before_it_restarted_still_binds_the_primary() {
    play(3, Memory, |world| {
        (0..2).for_each(|pod| world.inject(pod, PodFault::CutFromApi(FOREVER)));
        (0..2).for_each(|pod| world.inject(2, PodFault::CutBetween(pod, secs(8))));
        world.expect_primary(2);
        world.inject(2, PodFault::CutFromApi(FOREVER));
        world.inject(2, PodFault::CrashContainer);
        world.expect_no_primary_for(FENCE * 10);
    });
}

fn a_lone_pod_keeps_its_data_through_a_rollout_and_an_eviction() {
    play(1, Memory, |world| {
        world.inject_cluster_fault(ClusterFault::Restart);
        world.converge();
        world.running().collect::<Vec<_>>().into_iter().for_each(|pod| world.inject(pod, PodFault::Evict(ms(0))));
        world.converge();
        assert_eq!((world.writes_lost(), world.pods.len()), (0, 5));
    });
}

fn a_loss_stays_in_the_record_through_later_failovers() {
    play(3, Memory, |world| {
        assert_eq!(world.record().last_loss, None);
        (0..3).for_each(|pod| world.inject(pod, PodFault::PowerCut(ms(0))));
        world.converge();
        let epoch = world.record().epoch;
        world.inject_cluster_fault(ClusterFault::Restart);
        world.converge();
        let loss = world.record().last_loss.as_ref().expect("a loss");
        assert!((loss.epoch, loss.reason) == (epoch, PromotionReason::Start) && world.record().epoch > epoch);
    });
}
