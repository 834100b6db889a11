//! What a sharded agent does after SIGTERM, and which replica it picks as its successor.

use larder_protocol::{
    failover::AgentStatus,
    shards::{
        FailoverMode, Freshness, NodeReport, ShardCommand,
        agent::{
            ShardAction, ShardConfig, ShardEvent, ShardInput, ShardSample, Suitability, assess_replica, best_successor,
        },
    },
    wire::AgentReport,
};

use crate::fixtures::*;

const TERMINATE: ShardInput = ShardInput::Terminate { limit: secs(16) };

/// The actions that decide the shutdown, as words.
fn decisions(actions: Vec<ShardAction>) -> Vec<&'static str> {
    let word = |action| match action {
        ShardAction::FindSuccessor { mode: FailoverMode::Handover, .. } => Some("search"),
        ShardAction::Log(ShardEvent::NoSuccessor) => Some("give up"),
        ShardAction::Exit => Some("exit"),
        _ => None,
    };
    actions.into_iter().filter_map(word).collect()
}

#[test]
fn only_a_serving_primary_with_slots_waits_for_a_successor() {
    let closed = ShardSample { ports_open: false, ..sample(PRIMARY, MY_REPLICA) };
    // The engine; whether the operator is connected; whether the shard should have other pods.
    for (case, state, operator, expects_replicas, expected) in [
        ("replica", sample(REPLICA, PRIMARY), true, true, &["exit"][..]),
        ("not serving", closed, true, true, &["exit"]),
        ("no slots", sample(NO_SLOTS, MY_REPLICA), true, true, &["exit"]),
        ("has a replica", sample(PRIMARY, MY_REPLICA), false, false, &["search"]),
        ("a replica may join", sample(PRIMARY, NO_SLOTS), true, true, &["search"]),
        ("no operator to add one", sample(PRIMARY, NO_SLOTS), false, true, &["give up", "exit"]),
        ("the shard's only pod", sample(PRIMARY, NO_SLOTS), true, false, &["give up", "exit"]),
    ] {
        let mut agent = ShardHarness::with(state);
        agent.step(ShardInput::Config(ShardConfig { expects_replicas, ..config() }));
        agent.step(ShardInput::OperatorConnected(operator));
        assert_eq!(decisions(agent.step(TERMINATE)), expected, "{case}");
    }
}

#[test]
fn a_terminating_pod_is_not_ready_and_takes_no_command() {
    let mut agent = ShardHarness::with(sample(PRIMARY, MY_REPLICA));
    assert!(agent.step(TERMINATE).contains(&ShardAction::StopMigration));
    assert!(!agent.machine.status(agent.now).ready);
    assert_eq!(agent.step(ShardInput::Command(ShardCommand::Forget(vec!["c".into()]))), []);
}

#[test]
fn searches_do_not_overlap_and_end_at_the_time_limit() {
    let mut agent = ShardHarness::with(sample(PRIMARY, MY_REPLICA));
    assert_eq!(decisions(agent.step(TERMINATE)), ["search"]);
    agent.step(ShardInput::SearchFinished { mode: FailoverMode::Takeover, asked: false });
    assert!(decisions(agent.run_for(secs(2))).is_empty());
    for (asked, pause) in [(false, 500), (true, 6000)] {
        agent.step(ShardInput::SearchFinished { mode: FailoverMode::Handover, asked });
        assert!(decisions(agent.run_for(ms(pause - 50))).is_empty());
        assert_eq!(decisions(agent.run_for(ms(50))), ["search"]);
    }
    assert!(decisions(agent.run_for(ms(7500))).is_empty());
    assert_eq!(decisions(agent.run_for(ms(50))), ["give up", "exit"]);
}

#[test]
fn a_former_primary_redirects_its_clients_for_a_second() {
    let mut agent = ShardHarness::with(sample(PRIMARY, MY_REPLICA));
    agent.step(TERMINATE);
    assert!(decisions(agent.observe(sample(REPLICA, PROMOTED))).is_empty());
    assert!(decisions(agent.run_for(secs(1))).is_empty());
    assert_eq!(decisions(agent.run_for(ms(50))), ["exit"]);
}

#[test]
fn an_open_slot_delays_the_handover_for_up_to_half_the_limit() {
    let terminating = || {
        let mut agent = ShardHarness::with(sample(&format!("{PRIMARY} [7->-c]"), MY_REPLICA));
        assert!(decisions(agent.step(TERMINATE)).is_empty());
        assert!(decisions(agent.run_for(ms(7950))).is_empty());
        agent
    };
    assert_eq!(decisions(terminating().observe(sample(PRIMARY, MY_REPLICA))), ["search"]);
    assert_eq!(decisions(terminating().run_for(ms(50))), ["search"]);
}

#[test]
fn a_successor_must_be_a_ready_replica_of_this_primary_with_current_data() {
    // The primary that asks, and the replica's state; then the result for a handover and for a takeover.
    for (primary, ready, linked, data, expected) in [
        ("b", true, true, Freshness::Fresh, ["yes", "wait"]),
        ("b", true, false, Freshness::Fresh, ["no", "yes"]),
        ("b", true, false, Freshness::Stale, ["no", "no"]),
        ("b", false, true, Freshness::Fresh, ["no", "no"]),
        ("c", true, true, Freshness::Fresh, ["no", "no"]),
    ] {
        let node = Some(NodeReport { view: view(REPLICA, PRIMARY), linked, data, ..NodeReport::default() });
        let report =
            AgentReport { node, status: AgentStatus { ready, ..AgentStatus::default() }, ..AgentReport::default() };
        let found =
            [FailoverMode::Handover, FailoverMode::Takeover].map(|mode| match assess_replica(&report, primary, mode) {
                Suitability::Suitable(_) => "yes",
                Suitability::Unsuitable => "no",
                Suitability::NotYetKnown => "wait",
            });
        assert_eq!(found, expected, "{primary} {ready} {linked} {data:?}");
    }
}

#[test]
fn the_best_successor_has_the_highest_offset_and_then_the_lowest_ordinal() {
    let [old, new] = [5, 6].map(|offset| NodeReport { data: Freshness::Fresh, offset, ..NodeReport::default() });
    assert_eq!(best_successor([("s-1", &old), ("s-10", &new), ("s-2", &new)]), Some("s-2"));
    assert_eq!(best_successor([]), None);
}
