//! A Lease that is deleted, damaged or restored from a backup.

use larder_protocol::failover::FailoverInput;

use super::{
    FOREVER,
    StorageKind::{Memory, Volumes},
    bring_back, cut_power_to_all, play, play_with, waits_for,
};
use crate::{
    api_server::ApiServer,
    engine::Stall,
    faults::{ClusterFault, PodFault},
    pod::{PodPhase, pod_name},
    world::{ms, secs},
};

crate::tests![
    a_deleted_lease_is_restored_without_a_failed_write,
    a_deleted_lease_does_not_let_an_empty_pod_start_a_new_cluster,
    a_lease_from_a_backup_does_not_choose_the_data_of_its_own_time,
    a_lease_that_is_restored_during_a_partition_makes_no_second_primary,
    a_lease_that_is_deleted_just_after_a_failover_does_not_bring_the_old_primary_back,
    a_lease_from_a_backup_of_a_takeover_hides_no_later_loss,
    a_lease_from_a_backup_does_not_vouch_for_a_replica_that_fell_behind,
    a_frozen_primary_whose_lease_is_lost_beats_a_replica_that_seems_ahead,
    a_stale_member_of_a_restored_lease_does_not_succeed_a_claimant_that_fails,
    a_lease_from_before_the_first_start_lets_no_scale_down_remove_the_data,
    a_pod_that_is_heard_with_data_is_waited_for_even_if_it_is_not_listed,
    a_recreated_lease_is_noticed_as_soon_as_the_operator_names_another_counter,
];

fn a_deleted_lease_is_restored_without_a_failed_write() {
    for (loss, gated) in
        [ClusterFault::DeleteLease, ClusterFault::DamageLease].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        play_with(3, Memory, gated, |world| {
            let before = world.record().clone();
            world.inject_cluster_fault(loss);
            world.expect_service_for(secs(35));
            let after = &world.api.lease.as_ref().expect("a Lease").record;
            assert_eq!((after.epoch, &after.holder, &after.eligible), (before.epoch, &before.holder, &before.eligible));
        });
    }
}

fn a_deleted_lease_does_not_let_an_empty_pod_start_a_new_cluster() {
    play(3, Memory, |world| {
        world.drain();
        world.inject_cluster_fault(ClusterFault::DeleteLease);
        world.inject(0, PodFault::CutBetween(1, FOREVER));
        world.inject(0, PodFault::CutBetween(2, FOREVER));
        world.inject(0, PodFault::CrashContainer);
        world.expect_waiting(0, waits_for(&[1, 2]));
        world.expect_no_primary_for(secs(15));
        world.heal();
        world.expect_new_primary();
        assert_eq!(world.writes_lost(), 0);
    });
}

fn a_lease_from_a_backup_does_not_choose_the_data_of_its_own_time() {
    play(3, Volumes, |world| {
        world.inject_cluster_fault(ClusterFault::BackUpLease);
        world.inject(0, PodFault::PowerCut(FOREVER));
        world.expect_new_primary();
        world.run_for(secs(10));
        cut_power_to_all(world);
        world.inject_cluster_fault(ClusterFault::RestoreLease { recreates: false });
        bring_back(world, &[1, 2]);
        world.run_for(secs(8));
        bring_back(world, &[0]);
        world.expect_new_primary();
    });
}

/// The old primary has missed the failover, and then finds a Lease that agrees with all that it knows.
fn a_lease_that_is_restored_during_a_partition_makes_no_second_primary() {
    for (gated, recreates, stalls) in (0..8).map(|bits| (bits & 1 > 0, bits & 2 > 0, bits & 4 > 0)) {
        play_with(3, Memory, gated, |world| {
            world.drain();
            world.inject_cluster_fault(ClusterFault::BackUpLease);
            (1..3).for_each(|pod| world.inject(0, PodFault::CutBetween(pod, FOREVER)));
            world.inject(0, if stalls { PodFault::Stop(secs(10)) } else { PodFault::CutFromApi(secs(10)) });
            world.expect_new_primary();
            world.setup.traffic = 100;
            world.run_for(secs(3));
            (1..3).for_each(|pod| world.inject(pod, PodFault::CutFromApi(FOREVER)));
            world.inject_cluster_fault(ClusterFault::RestoreLease { recreates });
            world.expect_waiting(0, waits_for(&[1, 2]));
            world.run_for(secs(10));
            world.heal();
            world.converge();
            assert_eq!(world.writes_lost(), 0);
        });
    }
}

fn a_lease_that_is_deleted_just_after_a_failover_does_not_bring_the_old_primary_back() {
    play_with(2, Memory, true, |world| {
        world.inject(0, PodFault::CutBetween(1, FOREVER));
        world.inject(0, PodFault::CutFromApi(FOREVER));
        world.expect("pod 1 claims", |world| world.record().holder_pod() == Some(&pod_name(1)));
        world.network.partitions.clear();
        world.inject(1, PodFault::Isolate(FOREVER));
        world.recreate_lease();
        assert!(!world.run_until(secs(10), |world| world.record().holder_pod() == Some(&pod_name(0))));
    });
}

fn a_lease_from_a_backup_of_a_takeover_hides_no_later_loss() {
    play(1, Memory, |world| {
        world.inject(0, PodFault::PowerCut(ms(0)));
        world.expect("the new pod claims", |world| world.record().takeover.is_some());
        world.inject_cluster_fault(ClusterFault::BackUpLease);
        world.run_for(secs(10));
        world.inject(1, PodFault::PowerCut(ms(0)));
        world.inject_cluster_fault(ClusterFault::RestoreLease { recreates: false });
        world.converge();
        assert_eq!(world.record().last_loss.as_ref().map(|loss| loss.epoch), Some(world.record().epoch));
    });
}

fn a_lease_from_a_backup_does_not_vouch_for_a_replica_that_fell_behind() {
    play(2, Volumes, |world| {
        world.inject_cluster_fault(ClusterFault::BackUpLease);
        world.inject(1, PodFault::PowerCut(secs(15)));
        world.run_for(secs(10));
        world.inject(0, PodFault::LoseVolume);
        world.inject_cluster_fault(ClusterFault::RestoreLease { recreates: false });
        world.converge();
        assert!(world.writes_lost() > 0);
        assert_eq!(world.record().last_loss.as_ref().map(|loss| loss.epoch), Some(world.record().epoch));
    });
}

/// The primary's agent announces its last sample, which is older than the writes that the replica has received.
fn a_frozen_primary_whose_lease_is_lost_beats_a_replica_that_seems_ahead() {
    play_with(2, Memory, true, |world| {
        world.inject(1, PodFault::FreezeAgent(secs(10)));
        world.expect_eligible(&[]);
        let pause = world.rng.millis(100, 600);
        world.run_for(pause);
        world.inject(0, PodFault::FreezeAgent(secs(15)));
        world.inject_cluster_fault(ClusterFault::DeleteLease);
        world.run_for(secs(15));
        world.converge();
        assert_eq!((world.record().holder_pod(), world.writes_lost()), (Some(&*pod_name(0)), 0));
    });
}

fn a_stale_member_of_a_restored_lease_does_not_succeed_a_claimant_that_fails() {
    play(3, Volumes, |world| {
        world.inject_cluster_fault(ClusterFault::BackUpLease);
        world.inject(1, PodFault::Isolate(secs(12)));
        world.run_for(secs(10));
        world.drain();
        [0, 2].into_iter().for_each(|pod| world.inject(pod, PodFault::PowerCut(ms(0))));
        world.inject_cluster_fault(ClusterFault::RestoreLease { recreates: false });
        world.expect("a pod claims", |world| world.record().takeover.is_some());
        let ordinal = usize::from(world.record().holder_pod() != Some(&pod_name(0))) * 2;
        world.inject(world.pod_at(ordinal).expect("the claimant"), PodFault::LoseVolume);
        world.converge();
        assert_eq!(world.writes_lost(), 0);
    });
}

fn a_lease_from_before_the_first_start_lets_no_scale_down_remove_the_data() {
    play(2, Memory, |world| {
        world.drain();
        world.api.backup = Some(ApiServer::new(&world.setup).last_written);
        world.inject(1, PodFault::StallEngine(Stall::Script, secs(12)));
        world.inject(0, PodFault::PowerCut(secs(3)));
        world.inject_cluster_fault(ClusterFault::Scale(1));
        world.inject_cluster_fault(ClusterFault::RestoreLease { recreates: false });
        world.run_for(secs(11));
        assert!(world.pods[1].phase == PodPhase::Running);
        world.converge();
        assert_eq!(world.writes_lost(), 0);
    });
}

fn a_pod_that_is_heard_with_data_is_waited_for_even_if_it_is_not_listed() {
    play(2, Memory, |world| {
        world.drain();
        world.inject_cluster_fault(ClusterFault::OperatorOutage(FOREVER));
        world.pods[0].options.pods.truncate(1);
        world.inject(1, PodFault::StallEngine(Stall::Script, secs(12)));
        world.inject(0, PodFault::CrashContainer);
        world.inject_cluster_fault(ClusterFault::DamageLease);
        world.expect_no_primary_for(secs(11));
    });
}

fn a_recreated_lease_is_noticed_as_soon_as_the_operator_names_another_counter() {
    play(2, Memory, |world| {
        world.recreate_lease();
        world.tell(0, FailoverInput::Vacant { counter: 0, pods: Vec::new() });
        let took =
            world.expect("the record is back", |world| world.api.lease.iter().any(|it| it.record.holder.is_some()));
        assert!(took < secs(1), "{took:?}");
    });
}
