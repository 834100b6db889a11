//! Each command reaches the engine only while its precondition holds.

use larder_protocol::shards::{
    FailoverMode, ShardCommand,
    agent::{ClusterOp, SlotState, plan_command, plan_import, plan_ownership},
};

use crate::fixtures::*;

#[test]
fn a_command_is_checked_against_the_current_view() {
    let (b, address) = (|| String::from("b"), [10, 0, 0, 9].into());
    let claim = vec![ClusterOp::AddSlots(slots("1000")), ClusterOp::BumpEpoch];
    for (command, me, other, expected) in [
        (ShardCommand::Meet(vec![address]), NO_SLOTS, PRIMARY, vec![ClusterOp::Meet(address)]),
        (ShardCommand::Forget(vec![b(), "unknown".into()]), PRIMARY, FAILED, vec![ClusterOp::Forget(b())]),
        (ShardCommand::Forget(vec![b()]), PRIMARY, NO_SLOTS, vec![]),
        (ShardCommand::AddSlots(slots("1000")), NO_SLOTS, PRIMARY, claim),
        (ShardCommand::AddSlots(slots("999-1000")), NO_SLOTS, PRIMARY, vec![]),
        (ShardCommand::AddSlots(slots("1000")), REPLICA, PRIMARY, vec![]),
        (ShardCommand::Replicate(b()), NO_SLOTS, PRIMARY, vec![ClusterOp::FlushAll, ClusterOp::Replicate(b())]),
        (ShardCommand::Replicate(b()), "slave c 0 0 1 connected", PRIMARY, vec![ClusterOp::Replicate(b())]),
        (ShardCommand::Replicate(b()), REPLICA, PRIMARY, vec![]),
        (ShardCommand::Replicate(b()), PRIMARY, NO_SLOTS, vec![]),
        (ShardCommand::Reset(b()), REPLICA, FAILED, vec![ClusterOp::ResetHard]),
        (ShardCommand::Reset(b()), PROMOTED, FAILED, vec![]),
        (
            ShardCommand::CloseSlots(slots("7")),
            PRIMARY,
            NO_SLOTS,
            vec![ClusterOp::SetSlots(slots("7"), SlotState::Stable)],
        ),
    ] {
        assert_eq!(plan_command(&command, &view(me, other), false), expected, "{command:?} as {me}");
    }
}

#[test]
fn a_handover_needs_a_live_link_and_a_takeover_needs_a_broken_one() {
    for (of, primary, link_up, allowed) in [
        ("b", PRIMARY, true, Some(FailoverMode::Handover)),
        ("b", PRIMARY, false, Some(FailoverMode::Takeover)),
        ("b", FAILED_PRIMARY, true, Some(FailoverMode::Takeover)),
        ("c", PRIMARY, true, None),
        ("c", FAILED_PRIMARY, false, None),
    ] {
        let plan =
            |mode| plan_command(&ShardCommand::Failover { of: of.into(), mode }, &view(REPLICA, primary), link_up);
        let found = [FailoverMode::Handover, FailoverMode::Takeover].map(plan).concat();
        assert_eq!(found, Vec::from_iter(allowed.map(ClusterOp::Failover)), "{of} {primary} {link_up}");
    }
}

#[test]
fn a_target_that_is_not_ready_resumes_open_slots_but_opens_no_others() {
    let opened = vec![
        ClusterOp::SetSlots(slots("1000"), SlotState::Node("b".into())),
        ClusterOp::SetSlots(slots("999-1000"), SlotState::Importing("b".into())),
    ];
    for (open_slot, ready, accepts) in
        [("", true, true), ("", false, false), (" [999-<-b]", false, true), (" [5-<-b]", false, false)]
    {
        let plan = plan_import(slots("999-1000"), "b".into(), &view(&format!("{NO_SLOTS}{open_slot}"), PRIMARY), ready);
        assert_eq!(plan.ok().as_ref(), accepts.then_some(&opened), "{open_slot} {ready}");
    }
    let owned = ClusterOp::SetSlots(slots("7"), SlotState::Node("a".into()));
    assert_eq!(plan_ownership(slots("7"), &view(NO_SLOTS, PRIMARY)), [owned]);
}
