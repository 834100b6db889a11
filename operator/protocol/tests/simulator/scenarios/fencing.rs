//! The ways in which a plausible protocol ends with two primaries, or with the wrong one.

use larder_protocol::failover::{ElectionWait, EngineMode};

use super::{
    FENCE, FOREVER,
    StorageKind::{Memory, Volumes},
    play,
};
use crate::{
    engine::Stall,
    faults::{ClusterFault, PodFault},
    operator::HANG,
    pod::pod_name,
    world::{World, ms, secs},
};

crate::tests![
    a_frozen_agents_engine_is_frozen_within_the_fence_time,
    a_replica_whose_admission_got_no_reply_binds_the_primary,
    a_swap_that_changes_nothing_else_still_voids_a_late_one,
    a_claim_that_lands_late_finds_the_old_primary_fenced,
    a_force_deleted_primary_with_no_replica_stops_before_its_successor_starts,
    a_paused_primary_runs_no_write_behind_a_successor,
    a_handover_to_a_replica_that_falls_behind_is_abandoned,
    an_eviction_during_a_scale_down_to_one_pod_loses_nothing,
    a_busy_engine_is_fenced_by_freezing_it,
    a_slow_command_causes_no_failover,
    a_hung_engine_is_replaced_by_a_replica_that_lagged,
    a_write_confirmed_by_a_replica_that_is_not_eligible_survives,
    a_replica_takes_nothing_from_an_empty_pod_at_its_primarys_address,
    a_lagging_previous_member_replaces_a_primary_that_dies_soon_after_its_promotion,
    a_replica_that_answers_but_falls_behind_is_not_eligible,
    a_claimant_that_dies_while_it_waits_passes_the_wait_on,
    a_shorter_fence_time_binds_the_primary_before_it_lands,
    a_minute_without_the_api_server_fails_no_write,
];

fn is_paused(world: &World) -> bool {
    world.pods[0].engine.as_ref().is_some_and(|engine| matches!(engine.request.mode, EngineMode::Paused { .. }))
}

fn a_frozen_agents_engine_is_frozen_within_the_fence_time() {
    play(3, Memory, |world| {
        world.inject(0, PodFault::FreezeAgent(FOREVER));
        let took = world.expect("the engine is frozen", |world| world.pods[0].engine.iter().any(|it| it.frozen));
        assert!(took <= FENCE * 102 / 100, "{took:?}");
        world.expect_new_primary();
    });
}

fn a_replica_whose_admission_got_no_reply_binds_the_primary() {
    play(3, Memory, |world| {
        world.inject(2, PodFault::CrashEngine);
        world.expect_eligible(&[1]);
        world.run_for(ms(5));
        world.inject_cluster_fault(ClusterFault::LoseSwapReplies(FOREVER));
        world.expect_eligible(&[1, 2]);
        // Pod 1 keeps acknowledging, and is all that the primary knows to be eligible.
        world.inject(0, PodFault::CutFromApi(FOREVER));
        world.inject(2, PodFault::CutBetween(0, FOREVER));
        world.inject(2, PodFault::CutBetween(1, FOREVER));
        world.expect_new_primary();
    });
}

fn a_swap_that_changes_nothing_else_still_voids_a_late_one() {
    play(3, Memory, |world| {
        let (before, swaps) = (world.record().clone(), world.api.swaps_sent);
        world.inject_cluster_fault(ClusterFault::DelaySwaps(secs(8)));
        world.inject_cluster_fault(ClusterFault::SetFence(secs(1)));
        world.expect("the primary swaps", |world| world.api.swaps_sent > swaps);
        world.inject_cluster_fault(ClusterFault::SetFence(FENCE));
        world.inject_cluster_fault(ClusterFault::DelaySwaps(ms(0)));
        world.expect_service_for(secs(10));
        let after = world.record();
        assert_eq!((after.counter, after.fence_ms, &after.eligible), (before.counter + 1, 2000, &before.eligible));
    });
}

fn a_claim_that_lands_late_finds_the_old_primary_fenced() {
    play(3, Memory, |world| {
        // The primary is back in touch as soon as a claim is on its way, and nobody can see the Lease.
        world.inject_cluster_fault(ClusterFault::DelaySwaps(secs(9)));
        world.inject(0, PodFault::Isolate(FOREVER));
        world.expect_waiting(1, ElectionWait::Election);
        world.run_for(ms(600));
        world.network.partitions.clear();
        world.inject(0, PodFault::CutFromApi(FOREVER));
        world.inject_cluster_fault(ClusterFault::ApiOutage(secs(8)));
        world.expect_no_primary_for(secs(5));
        world.expect_new_primary();
        assert!(world.counters.of("swaps that landed late") > 0);
    });
}

fn a_force_deleted_primary_with_no_replica_stops_before_its_successor_starts() {
    play(2, Volumes, |world| {
        world.inject(1, PodFault::PowerCut(FOREVER));
        world.expect_eligible(&[]);
        world.inject(0, PodFault::ForceDelete);
        world.expect("the replacement exists", |world| world.pod_at(0).is_some());
        world.inject(0, PodFault::CutBetween(2, FOREVER));
        world.expect("the replacement claims", |world| world.record().holder.iter().any(|it| world.pods[2].runs(it)));
        assert_eq!(world.writers().collect::<Vec<_>>(), [0]);
        world.expect("the replacement is promoted", |world| world.writers().eq([2]));
    });
}

fn a_paused_primary_runs_no_write_behind_a_successor() {
    for freeze in [ms(900), ms(1600), FOREVER] {
        play(3, Memory, |world| {
            world.inject(1, PodFault::Lag(ms(100), FOREVER));
            world.inject_cluster_fault(ClusterFault::Switchover(1));
            world.expect("writes are paused", is_paused);
            let lost = world.writes_lost();
            world.run_for(ms(10));
            world.inject(0, PodFault::FreezeAgent(freeze));
            world.expect_new_primary();
            assert_eq!(world.writes_lost(), lost);
        });
    }
}

fn a_handover_to_a_replica_that_falls_behind_is_abandoned() {
    play(3, Memory, |world| {
        world.inject(1, PodFault::Lag(ms(200), FOREVER));
        world.inject_cluster_fault(ClusterFault::Switchover(1));
        world.expect("writes are paused", is_paused);
        world.inject(1, PodFault::StallEngine(Stall::Frozen, secs(5)));
        assert!(world.expect_primary(0) < FENCE * 3 / 5);
        assert_eq!(world.writes_lost(), 0);
    });
}

fn an_eviction_during_a_scale_down_to_one_pod_loses_nothing() {
    play(2, Volumes, |world| {
        world.inject(1, PodFault::Lag(ms(100), FOREVER));
        world.inject(0, PodFault::Evict(secs(5)));
        world.inject_cluster_fault(ClusterFault::Scale(1));
        world.converge();
        assert_eq!(world.writes_lost(), 0);
    });
}

fn a_busy_engine_is_fenced_by_freezing_it() {
    for stall in [Stall::Script, Stall::Frozen] {
        play(3, Memory, |world| {
            world.inject(0, PodFault::StallEngine(stall, secs(4)));
            world.inject(0, PodFault::Isolate(FOREVER));
            world.expect_new_primary();
            assert_eq!((world.counters.of("freezes"), world.counters.of("freezes: by the kernel timer")), (1, 0));
        });
    }
}

fn a_slow_command_causes_no_failover() {
    play(3, Memory, |world| {
        let before = world.record().clone();
        world.inject(1, PodFault::Lag(ms(200), FOREVER));
        world.run_for(secs(1));
        world.inject(0, PodFault::StallEngine(Stall::Frozen, secs(5)));
        world.run_for(secs(10));
        assert_eq!((world.serving(), world.record()), (Some(0), &before));
    });
}

fn a_hung_engine_is_replaced_by_a_replica_that_lagged() {
    play(2, Memory, |world| {
        world.inject(1, PodFault::Lag(ms(400), FOREVER));
        world.run_for(secs(1));
        world.inject(0, PodFault::StallEngine(Stall::Frozen, FOREVER));
        assert!(world.expect_primary(1) < HANG + secs(1));
    });
}

fn a_write_confirmed_by_a_replica_that_is_not_eligible_survives() {
    play(3, Memory, |world| {
        world.inject(2, PodFault::FreezeAgent(secs(3)));
        world.inject(1, PodFault::Lag(ms(500), FOREVER));
        world.expect_eligible(&[1]);
        world.inject(0, PodFault::CutFromApi(FOREVER));
        world.run_for(secs(3));
        world.inject(0, PodFault::PowerCut(FOREVER));
        let branch = world.history.latest().branch;
        world.expect_primary(2);
        assert_eq!(world.history.share(world.history.latest(), branch), world.history.branches[branch].confirmed);
    });
}

fn a_replica_takes_nothing_from_an_empty_pod_at_its_primarys_address() {
    play(2, Memory, |world| {
        world.drain();
        world.inject(1, PodFault::FreezeAgent(secs(12)));
        world.inject(0, PodFault::PowerCut(ms(0)));
        world.expect_no_primary_for(secs(12));
        assert_eq!(world.pods[2].address, world.pods[0].address);
        world.expect_primary(1);
        assert_eq!(world.writes_lost(), 0);
    });
}

fn a_lagging_previous_member_replaces_a_primary_that_dies_soon_after_its_promotion() {
    play(3, Memory, |world| {
        world.inject(2, PodFault::Lag(ms(600), FOREVER));
        world.run_for(secs(1));
        world.inject(0, PodFault::PowerCut(FOREVER));
        world.expect_primary(1);
        world.run_for(ms(500));
        world.inject(1, PodFault::CrashEngine);
        world.expect_primary(2);
    });
}

fn a_replica_that_answers_but_falls_behind_is_not_eligible() {
    play(3, Memory, |world| {
        world.inject(1, PodFault::Lag(FENCE * 2, FOREVER));
        world.expect_eligible(&[2]);
        world.expect_service_for(secs(10));
        assert_eq!(world.record().eligible.len(), 1);
    });
}

fn a_claimant_that_dies_while_it_waits_passes_the_wait_on() {
    play(2, Volumes, |world| {
        world.inject(1, PodFault::CutBetween(0, FOREVER));
        world.expect_waiting(1, ElectionWait::Pods(vec![pod_name(0)]));
        let epoch = world.record().epoch;
        world.inject(1, PodFault::Force);
        world.expect("pod 1 claims", |world| world.record().epoch == epoch + 1);
        // The old primary never learns of either claim, and runs out its permit.
        world.inject(0, PodFault::Isolate(FOREVER));
        world.run_for(ms(10));
        world.inject(1, PodFault::CrashEngine);
        world.expect("pod 1 has a new engine", |world| world.pods[1].engine.is_some());
        world.inject(1, PodFault::Force);
        world.expect_primary(1);
        assert_eq!(world.record().epoch, epoch + 2);
    });
}

fn a_shorter_fence_time_binds_the_primary_before_it_lands() {
    play(2, Memory, |world| {
        world.inject_cluster_fault(ClusterFault::SetFence(secs(8)));
        world.converge();
        world.inject_cluster_fault(ClusterFault::LoseSwapReplies(ms(1000)));
        world.inject_cluster_fault(ClusterFault::SetFence(ms(500)));
        world.expect("the shorter time is in the Lease", |world| world.record().fence_ms == 500);
        world.inject(0, PodFault::Isolate(FOREVER));
        let took = world.expect("the primary stops", |world| world.writers().next().is_none());
        assert!(took < ms(520), "{took:?}");
    });
}

fn a_minute_without_the_api_server_fails_no_write() {
    for pods in [1, 2, 5] {
        play(pods, Memory, |world| {
            world.inject_cluster_fault(ClusterFault::ApiOutage(secs(60)));
            world.expect_service_for(secs(65));
        });
    }
}
