//! The ways in which a plausible protocol ends with two primaries, or with the wrong one.

use larder_protocol::failover::{Mode, Waiting};

use super::{
    FENCE, FOR_GOOD,
    Storage::{Memory, Volumes},
    play,
};
use crate::{
    engine::Stall,
    faults::{Blow, Upset},
    operator::HANG,
    pod::pod_name,
    world::{World, ms, secs},
};

crate::tests![
    a_frozen_agent_takes_its_engine_with_it_within_the_fence_time,
    a_replica_whose_admission_got_no_reply_binds_the_primary,
    a_swap_that_changes_nothing_else_still_voids_a_late_one,
    a_claim_that_lands_late_finds_the_old_primary_fenced,
    a_force_deleted_primary_with_no_replica_stops_before_its_successor_starts,
    a_pause_that_expires_runs_no_write_behind_a_successor,
    a_handover_to_a_replica_that_falls_behind_is_abandoned,
    an_eviction_during_a_scale_down_to_one_pod_loses_nothing,
    a_busy_engine_is_fenced_by_killing_it,
    a_slow_command_causes_no_failover,
    a_hung_engine_is_replaced_by_a_replica_that_lagged,
    a_write_confirmed_by_a_replica_that_is_not_eligible_survives,
    a_replica_takes_nothing_from_an_empty_pod_at_its_primarys_address,
    a_lagging_heir_replaces_a_primary_that_dies_soon_after_its_promotion,
    a_replica_that_answers_but_falls_behind_is_not_eligible,
    a_claimant_that_dies_while_it_waits_passes_the_wait_on,
    a_shorter_fence_time_binds_the_primary_before_it_lands,
    a_minute_without_the_api_server_fails_no_write,
];

fn is_paused(world: &World) -> bool {
    world.pods[0].engine.as_ref().is_some_and(|engine| matches!(engine.order.mode, Mode::Paused { .. }))
}

fn a_frozen_agent_takes_its_engine_with_it_within_the_fence_time() {
    play(3, Memory, |world| {
        world.strike(0, Blow::FreezeAgent(FOR_GOOD));
        let took = world.expect("the engine is dead", |world| world.pods[0].engine.is_none());
        assert!(took <= FENCE * 102 / 100, "{took:?}");
        world.expect_new_primary();
    });
}

fn a_replica_whose_admission_got_no_reply_binds_the_primary() {
    play(3, Memory, |world| {
        world.strike(2, Blow::CrashEngine);
        world.expect_eligible(&[1]);
        world.run_for(ms(5));
        world.upset(Upset::LoseSwapReplies(FOR_GOOD));
        world.expect_eligible(&[1, 2]);
        // Pod 1 keeps acknowledging, and is all that the primary knows to be eligible.
        world.strike(0, Blow::CutFromApi(FOR_GOOD));
        world.strike(2, Blow::CutBetween(0, FOR_GOOD));
        world.strike(2, Blow::CutBetween(1, FOR_GOOD));
        world.expect_new_primary();
    });
}

fn a_swap_that_changes_nothing_else_still_voids_a_late_one() {
    play(3, Memory, |world| {
        let (before, swaps) = (world.record().clone(), world.api.swaps_sent);
        world.upset(Upset::HoldSwaps(secs(8)));
        world.upset(Upset::SetFence(secs(1)));
        world.expect("the primary swaps", |world| world.api.swaps_sent > swaps);
        world.upset(Upset::SetFence(FENCE));
        world.upset(Upset::HoldSwaps(ms(0)));
        world.expect_service_for(secs(10));
        let after = world.record();
        assert_eq!((after.counter, after.fence_ms, &after.eligible), (before.counter + 1, 2000, &before.eligible));
    });
}

fn a_claim_that_lands_late_finds_the_old_primary_fenced() {
    play(3, Memory, |world| {
        // The primary is back in touch as soon as a claim is on its way, and nobody can see the Lease.
        world.upset(Upset::HoldSwaps(secs(9)));
        world.strike(0, Blow::Isolate(FOR_GOOD));
        world.expect_waiting(1, Waiting::Election);
        world.run_for(ms(600));
        world.network.cuts.clear();
        world.strike(0, Blow::CutFromApi(FOR_GOOD));
        world.upset(Upset::ApiAway(secs(8)));
        world.expect_no_primary_for(secs(5));
        world.expect_new_primary();
        assert!(world.tally.of("swaps that landed late") > 0);
    });
}

fn a_force_deleted_primary_with_no_replica_stops_before_its_successor_starts() {
    play(2, Volumes, |world| {
        world.strike(1, Blow::PowerCut(FOR_GOOD));
        world.expect_eligible(&[]);
        world.strike(0, Blow::ForceDelete);
        world.expect("the namesake exists", |world| world.pod_at(0).is_some());
        world.strike(0, Blow::CutBetween(2, FOR_GOOD));
        world.expect("the namesake claims", |world| world.record().holder.iter().any(|it| world.pods[2].runs(it)));
        assert_eq!(world.writers().collect::<Vec<_>>(), [0]);
        world.expect("the namesake is promoted", |world| world.writers().eq([2]));
    });
}

fn a_pause_that_expires_runs_no_write_behind_a_successor() {
    for freeze in [ms(900), ms(1600), FOR_GOOD] {
        play(3, Memory, |world| {
            world.strike(1, Blow::Lag(ms(100), FOR_GOOD));
            world.upset(Upset::Switchover(1));
            world.expect("writes are paused", is_paused);
            let lost = world.writes_lost();
            world.run_for(ms(10));
            world.strike(0, Blow::FreezeAgent(freeze));
            world.expect_new_primary();
            assert_eq!(world.writes_lost(), lost);
        });
    }
}

fn a_handover_to_a_replica_that_falls_behind_is_abandoned() {
    play(3, Memory, |world| {
        world.strike(1, Blow::Lag(ms(200), FOR_GOOD));
        world.upset(Upset::Switchover(1));
        world.expect("writes are paused", is_paused);
        world.strike(1, Blow::StallEngine(Stall::Frozen, secs(5)));
        assert!(world.expect_primary(0) < FENCE * 3 / 5);
        assert_eq!(world.writes_lost(), 0);
    });
}

fn an_eviction_during_a_scale_down_to_one_pod_loses_nothing() {
    play(2, Volumes, |world| {
        world.strike(1, Blow::Lag(ms(100), FOR_GOOD));
        world.strike(0, Blow::Evict(secs(5)));
        world.upset(Upset::Scale(1));
        world.converge();
        assert_eq!(world.writes_lost(), 0);
    });
}

fn a_busy_engine_is_fenced_by_killing_it() {
    for stall in [Stall::Script, Stall::Frozen] {
        play(3, Memory, |world| {
            world.strike(0, Blow::StallEngine(stall, secs(4)));
            world.strike(0, Blow::Isolate(FOR_GOOD));
            world.expect_new_primary();
            assert_eq!((world.tally.of("kills: to fence"), world.tally.of("kills: by the kernel timer")), (1, 0));
        });
    }
}

fn a_slow_command_causes_no_failover() {
    play(3, Memory, |world| {
        let before = world.record().clone();
        world.strike(1, Blow::Lag(ms(200), FOR_GOOD));
        world.run_for(secs(1));
        world.strike(0, Blow::StallEngine(Stall::Frozen, secs(5)));
        world.run_for(secs(10));
        assert_eq!((world.serving(), world.record()), (Some(0), &before));
    });
}

fn a_hung_engine_is_replaced_by_a_replica_that_lagged() {
    play(2, Memory, |world| {
        world.strike(1, Blow::Lag(ms(400), FOR_GOOD));
        world.run_for(secs(1));
        world.strike(0, Blow::StallEngine(Stall::Frozen, FOR_GOOD));
        assert!(world.expect_primary(1) < HANG + secs(1));
    });
}

fn a_write_confirmed_by_a_replica_that_is_not_eligible_survives() {
    play(3, Memory, |world| {
        world.strike(2, Blow::FreezeAgent(secs(3)));
        world.strike(1, Blow::Lag(ms(500), FOR_GOOD));
        world.expect_eligible(&[1]);
        world.strike(0, Blow::CutFromApi(FOR_GOOD));
        world.run_for(secs(3));
        world.strike(0, Blow::PowerCut(FOR_GOOD));
        let branch = world.history.latest().branch;
        world.expect_primary(2);
        assert_eq!(world.history.share(world.history.latest(), branch), world.history.branches[branch].confirmed);
    });
}

fn a_replica_takes_nothing_from_an_empty_pod_at_its_primarys_address() {
    play(2, Memory, |world| {
        world.drain();
        world.strike(1, Blow::FreezeAgent(secs(12)));
        world.strike(0, Blow::PowerCut(ms(0)));
        world.expect_no_primary_for(secs(12));
        assert_eq!(world.pods[2].address, world.pods[0].address);
        world.expect_primary(1);
        assert_eq!(world.writes_lost(), 0);
    });
}

fn a_lagging_heir_replaces_a_primary_that_dies_soon_after_its_promotion() {
    play(3, Memory, |world| {
        world.strike(2, Blow::Lag(ms(600), FOR_GOOD));
        world.run_for(secs(1));
        world.strike(0, Blow::PowerCut(FOR_GOOD));
        world.expect_primary(1);
        world.run_for(ms(500));
        world.strike(1, Blow::CrashEngine);
        world.expect_primary(2);
    });
}

fn a_replica_that_answers_but_falls_behind_is_not_eligible() {
    play(3, Memory, |world| {
        world.strike(1, Blow::Lag(FENCE * 2, FOR_GOOD));
        world.expect_eligible(&[2]);
        world.expect_service_for(secs(10));
        assert_eq!(world.record().eligible.len(), 1);
    });
}

fn a_claimant_that_dies_while_it_waits_passes_the_wait_on() {
    play(2, Volumes, |world| {
        world.strike(1, Blow::CutBetween(0, FOR_GOOD));
        world.expect_waiting(1, Waiting::Pods(vec![pod_name(0)]));
        let epoch = world.record().epoch;
        world.strike(1, Blow::Force);
        world.expect("pod 1 claims", |world| world.record().epoch == epoch + 1);
        // The old primary never learns of either claim, and runs out its permit.
        world.strike(0, Blow::Isolate(FOR_GOOD));
        world.run_for(ms(10));
        world.strike(1, Blow::CrashEngine);
        world.expect("pod 1 has a new engine", |world| world.pods[1].engine.is_some());
        world.strike(1, Blow::Force);
        world.expect_primary(1);
        assert_eq!(world.record().epoch, epoch + 2);
    });
}

fn a_shorter_fence_time_binds_the_primary_before_it_lands() {
    play(2, Memory, |world| {
        world.upset(Upset::SetFence(secs(8)));
        world.converge();
        world.upset(Upset::LoseSwapReplies(ms(1000)));
        world.upset(Upset::SetFence(ms(500)));
        world.expect("the shorter time is in the Lease", |world| world.record().fence_ms == 500);
        world.strike(0, Blow::Isolate(FOR_GOOD));
        let took = world.expect("the primary stops", |world| world.writers().next().is_none());
        assert!(took < ms(520), "{took:?}");
    });
}

fn a_minute_without_the_api_server_fails_no_write() {
    for pods in [1, 2, 5] {
        play(pods, Memory, |world| {
            world.upset(Upset::ApiAway(secs(60)));
            world.expect_service_for(secs(65));
        });
    }
}
