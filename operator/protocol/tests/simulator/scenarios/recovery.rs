//! Whose data wins after restarts and rollbacks.

use larder_protocol::{
    failover::{AgentState, ElectionWait, FailoverInput, Position},
    record::PromotionReason,
};

use super::{
    FOREVER,
    StorageKind::{Memory, Volumes},
    bring_back, cut_power_to_all, play, play_with, waits_for,
};
use crate::{
    faults::{ClusterFault, PodFault},
    pod::pod_name,
    world::{ms, secs},
};

crate::tests![
    a_replica_that_has_voted_confirms_no_more_writes,
    a_rolled_back_primary_yields_to_a_replicas_newer_files,
    a_rolled_back_primary_does_not_wipe_a_stale_replica_that_is_newer,
    a_primary_that_restarts_empty_wipes_no_replica,
    a_primary_that_restarts_from_an_old_file_yields_to_its_replica,
    a_crash_while_a_replica_is_halfway_through_a_full_sync_loses_nothing,
    a_replica_whose_full_sync_failed_after_the_flush_is_not_promoted,
    a_newer_epoch_beats_a_higher_offset,
    a_running_engine_of_an_old_epoch_loses_despite_its_higher_offset,
    after_a_full_stop_the_pod_with_the_newest_files_is_waited_for,
    after_a_full_stop_without_volumes_a_pod_that_stays_away_is_not_waited_for,
    a_stale_list_of_pods_does_not_start_a_new_cluster,
    a_stale_replacement_pod_is_not_taken_for_a_force_deleted_primary,
    an_empty_pod_whose_network_returns_listens_before_it_claims,
    stale_data_is_promoted_only_by_force,
    a_forced_primary_is_not_deposed_by_the_one_that_it_cannot_hear,
    a_forced_promotion_lapses_when_the_engine_restarts,
    a_forced_promotion_is_ignored_if_the_data_is_not_what_the_user_saw,
];

/// A claim that relies on the vote may land at any time, and the claimant may lack those writes.
fn a_replica_that_has_voted_confirms_no_more_writes() {
    play(2, Memory, |world| {
        world.inject_cluster_fault(ClusterFault::ApiOutage(FOREVER));
        world.inject(0, PodFault::CutTo(1, secs(4)));
        world.run_for(ms(3500));
        let keys = world.engine(1).keys;
        world.run_for(secs(5));
        assert_eq!(world.engine(1).keys, keys);
    });
}

fn a_rolled_back_primary_yields_to_a_replicas_newer_files() {
    for gated in [false, true] {
        play_with(3, Volumes, gated, |world| {
            world.inject_cluster_fault(ClusterFault::SnapshotVolumes);
            world.run_for(secs(8));
            world.drain();
            (1..3).for_each(|pod| world.inject(pod, PodFault::PowerCut(secs(5))));
            world.inject(0, PodFault::RollBackVolume);
            world.expect_new_primary();
            assert_eq!(world.writes_lost(), 0);
        });
    }
}

/// The replica is dropped after the snapshot and returns late, or it lags and is there when the primary returns.
fn a_rolled_back_primary_does_not_wipe_a_stale_replica_that_is_newer() {
    for is_away in [true, false] {
        play_with(2, Volumes, true, |world| {
            if !is_away {
                world.inject(1, PodFault::Lag(secs(3), FOREVER));
                world.expect_eligible(&[]);
            }
            world.inject_cluster_fault(ClusterFault::SnapshotVolumes);
            world.run_for(secs(8));
            if is_away {
                world.inject(1, PodFault::PowerCut(secs(20)));
                world.run_for(secs(5));
            }
            world.inject(0, PodFault::RollBackVolume);
            world.expect_waiting(1, ElectionWait::Force { newest: pod_name(1) });
            world.expect_no_primary_for(secs(10));
        });
    }
}

fn a_primary_that_restarts_empty_wipes_no_replica() {
    for (pods, fault) in [(2, PodFault::CrashEngine), (2, PodFault::CrashContainer), (5, PodFault::PowerCut(ms(0)))] {
        play(pods, Memory, |world| {
            world.drain();
            world.inject(0, fault);
            world.expect_new_primary();
            assert_eq!(world.writes_lost(), 0);
        });
    }
}

fn a_primary_that_restarts_from_an_old_file_yields_to_its_replica() {
    for is_lease_lost in [false, true] {
        play(2, Volumes, |world| {
            world.inject_cluster_fault(ClusterFault::SnapshotVolumes);
            world.run_for(secs(8));
            world.drain();
            if is_lease_lost {
                world.inject_cluster_fault(ClusterFault::DeleteLease);
            }
            world.inject(0, PodFault::RollBackVolume);
            world.expect_primary(1);
            assert_eq!(world.writes_lost(), 0);
        });
    }
}

fn a_crash_while_a_replica_is_halfway_through_a_full_sync_loses_nothing() {
    play(3, Memory, |world| {
        // Pod 1 keeps its run ID and stays eligible, and would win a tie.
        world.drain();
        world.inject(1, PodFault::FullSync);
        world.expect("pod 1 has flushed", |world| world.pods[1].engine.as_ref().is_some_and(|engine| engine.loading));
        world.inject(0, PodFault::CrashEngine);
        world.expect_new_primary();
        assert_eq!(world.writes_lost(), 0);
    });
}

fn a_replica_whose_full_sync_failed_after_the_flush_is_not_promoted() {
    for traffic in [0, 100] {
        play(3, Memory, |world| {
            world.drain();
            // Pod 1 is left empty, with the offset that it had. Traffic moves that offset after the agent's last sample.
            world.pods[1].version.major -= 1;
            world.inject(1, PodFault::FreezeAgent(ms(900)));
            world.inject(0, PodFault::CutFromApi(FOREVER));
            for traffic in [traffic, 0] {
                world.setup.traffic = traffic;
                world.run_for(ms(50));
            }
            world.inject(1, PodFault::FullSync);
            world.run_for(ms(850));
            world.inject(0, PodFault::CrashEngine);
            world.expect_new_primary();
            assert_eq!(world.writes_lost(), 0);
            world.pods[1].version.major += 1;
        });
    }
}

fn a_running_engine_of_an_old_epoch_loses_despite_its_higher_offset() {
    play(3, Memory, |world| {
        world.inject(0, PodFault::Isolate(FOREVER));
        world.expect_primary(1);
        world.run_for(ms(300));
        world.drain();
        assert!(world.engine(0).stream.offset > world.engine(2).stream.offset);
        world.inject(1, PodFault::PowerCut(FOREVER));
        world.network.partitions.clear();
        world.expect_primary(2);
    });
}

fn a_newer_epoch_beats_a_higher_offset() {
    play(2, Volumes, |world| {
        world.inject(0, PodFault::Isolate(FOREVER));
        world.expect_primary(1);
        world.run_for(ms(300));
        world.drain();
        let (old, new) =
            (world.volumes[0].position.expect("a position"), world.volumes[1].position.expect("a position"));
        assert!(old.offset > new.offset && old.epoch < new.epoch, "{old:?} {new:?}");
        cut_power_to_all(world);
        world.inject_cluster_fault(ClusterFault::DeleteLease);
        world.heal();
        world.expect_primary(1);
    });
}

fn after_a_full_stop_the_pod_with_the_newest_files_is_waited_for() {
    play(3, Volumes, |world| {
        world.inject(1, PodFault::PowerCut(FOREVER));
        world.inject(2, PodFault::PowerCut(FOREVER));
        world.run_for(secs(8));
        world.drain();
        world.inject(0, PodFault::PowerCut(FOREVER));
        bring_back(world, &[1, 2]);
        world.expect_waiting(1, waits_for(&[0]));
        world.expect_no_primary_for(secs(15));
        bring_back(world, &[0]);
        world.expect_primary(0);
        assert_eq!((world.writes_lost(), world.record().reason), (0, Some(PromotionReason::Recovery)));
    });
}

fn after_a_full_stop_without_volumes_a_pod_that_stays_away_is_not_waited_for() {
    play(3, Memory, |world| {
        cut_power_to_all(world);
        bring_back(world, &[1, 2]);
        world.expect_new_primary();
        assert_eq!(world.record().reason, Some(PromotionReason::Start));
    });
}

fn a_stale_list_of_pods_does_not_start_a_new_cluster() {
    play(1, Memory, |world| {
        world.inject_cluster_fault(ClusterFault::Scale(2));
        world.inject_cluster_fault(ClusterFault::Switchover(1));
        world.converge();
        world.inject_cluster_fault(ClusterFault::OperatorOutage(FOREVER));
        world.inject(0, PodFault::CutBetween(1, FOREVER));
        world.inject(0, PodFault::CrashContainer);
        world.run_for(secs(20));
        assert_eq!((world.serving(), world.writes_lost()), (Some(1), 0));
    });
}

fn a_stale_replacement_pod_is_not_taken_for_a_force_deleted_primary() {
    play(2, Memory, |world| {
        world.inject(0, PodFault::ForceDelete);
        world.expect_eligible(&[0, 1]);
        world.inject(1, PodFault::Lag(secs(30), FOREVER));
        world.inject(2, PodFault::Lag(secs(30), FOREVER));
        world.expect_eligible(&[]);
        world.run_for(secs(5));
        world.inject(0, PodFault::CrashContainer);
        world.expect("a user must decide", |world| {
            matches!(world.state(1), Some(AgentState::Electing(ElectionWait::Force { .. })))
        });
        world.expect_no_primary_for(secs(15));
    });
}

/// It has the name of the force-deleted primary, so there is no other pod for it to wait for.
fn an_empty_pod_whose_network_returns_listens_before_it_claims() {
    play(1, Memory, |world| {
        world.inject(0, PodFault::ForceDelete);
        world.expect_eligible(&[0]);
        let (epoch, span) = (world.record().epoch, world.rng.millis(10_000, 12_000));
        world.inject(1, PodFault::Isolate(span));
        world.inject(1, PodFault::CrashEngine);
        world.run_for(span + secs(5));
        assert_eq!((world.record().epoch, world.writes_lost()), (epoch, 0));
    });
}

fn a_forced_primary_is_not_deposed_by_the_one_that_it_cannot_hear() {
    play(2, Memory, |world| {
        world.inject(1, PodFault::CutBetween(0, FOREVER));
        world.expect_waiting(1, waits_for(&[0]));
        world.inject(1, PodFault::Force);
        world.expect_primary(1);
        assert!(!world.run_until(secs(20), |world| world.serving() != Some(1)));
    });
}

fn a_forced_promotion_lapses_when_the_engine_restarts() {
    play(2, Memory, |world| {
        world.inject(1, PodFault::CutBetween(0, FOREVER));
        world.expect_waiting(1, waits_for(&[0]));
        world.inject(1, PodFault::CutFromApi(secs(5)));
        world.inject(1, PodFault::Force);
        world.run_for(secs(1));
        world.inject(1, PodFault::CrashEngine);
        world.expect_service_for(secs(20));
    });
}

fn stale_data_is_promoted_only_by_force() {
    play(2, Memory, |world| {
        world.inject(1, PodFault::Isolate(secs(8)));
        world.run_for(secs(7));
        world.inject(0, PodFault::CrashEngine);
        world.expect_waiting(0, ElectionWait::Force { newest: pod_name(1) });
        world.expect_no_primary_for(secs(15));
        world.inject(1, PodFault::Force);
        world.expect_primary(1);
        assert_eq!(world.record().reason, Some(PromotionReason::Forced));
    });
}

fn a_forced_promotion_is_ignored_if_the_data_is_not_what_the_user_saw() {
    play(2, Memory, |world| {
        world.inject(1, PodFault::CutBetween(0, FOREVER));
        world.expect_waiting(1, waits_for(&[0]));
        let status = world.status(1).expect("a running agent");
        let position = status.position.map(|position| Position { offset: position.offset + 1, ..position });
        world.tell(1, FailoverInput::Force { epoch: status.epoch, position });
        world.expect_service_for(secs(20));
    });
}
