//! Which pods restore, and how a primary follows an external source.

use larder_protocol::{
    bootstrap::{
        restore::{RestoreStage, VolumeContent, pod_restores},
        source::{History, LinkMonitor, SourceAction, SourceInput, SourceMachine, SyncProgress},
    },
    source::{Source, SourceLink, SourceStatus},
};

use crate::fixtures::secs;

#[test]
fn a_pod_waits_for_a_download_unless_it_has_data_or_copies_its_shards_first_pod() {
    for (restoring, pod, sharded, volume, waits) in [
        (true, "c-1", false, VolumeContent::Empty, true),
        (true, "c-1", false, VolumeContent::Download, true),
        (true, "c-1", false, VolumeContent::Data, false),
        (true, "c-1-0", true, VolumeContent::Empty, true),
        (true, "c-0-10", true, VolumeContent::Empty, false),
        (false, "c-0", false, VolumeContent::Empty, false),
    ] {
        let stage = RestoreStage::at_start(pod_restores(restoring, pod, sharded), volume);
        assert_eq!(stage == RestoreStage::AwaitingDownload, waits, "{restoring} {pod} {volume:?}");
    }
}

fn source(revision: &str) -> Box<Source> {
    Box::new(Source { revision: revision.into(), ..Source::default() })
}

#[test]
fn a_source_is_followed_only_in_its_epoch_and_writes_begin_only_after_the_catch_up() {
    let update = |following, epoch| SourceInput::Update { following, force_cut_over: false, epoch: Some(epoch) };
    let follow = |epoch, revision| SourceInput::Follow { epoch, source: source(revision) };
    let connect = |epoch, revision| SourceAction::Connect { epoch, source: source(revision) };
    let up = |revision: &str| {
        SourceInput::Status(SourceStatus { revision: revision.into(), link: SourceLink::Up, layout: Vec::new() })
    };
    let mut machine = SourceMachine::default();
    // The input and its actions; then whether a link is reported, and whether writes are allowed.
    for (row, (input, actions, reported, writes)) in [
        (update(true, 1), vec![], false, false),
        (follow(2, "x"), vec![], false, false),
        (follow(1, "x"), vec![connect(1, "x")], false, false),
        (SourceInput::ConnectFailed, vec![], false, false),
        (follow(1, "x"), vec![connect(1, "x")], false, false),
        (follow(1, "x"), vec![], false, false),
        (up("x"), vec![SourceAction::LogLink(SourceLink::Up)], true, false),
        (up("x"), vec![], true, false),
        (follow(1, "y"), vec![SourceAction::Disconnect, connect(1, "y")], false, false),
        (up("x"), vec![], false, false),
        (update(true, 2), vec![SourceAction::Disconnect], false, false),
        (follow(2, "y"), vec![connect(2, "y")], false, false),
        (update(false, 2), vec![SourceAction::CatchUp(true)], false, false),
        (update(false, 2), vec![], false, false),
        (SourceInput::CaughtUp, vec![SourceAction::LogCutOver, SourceAction::Disconnect], false, true),
        (follow(2, "y"), vec![], false, true),
    ]
    .into_iter()
    .enumerate()
    {
        let found = (machine.step(input), machine.status().is_some(), machine.allows_writes());
        assert_eq!(found, (actions, reported, writes), "row {row}");
    }
}

#[test]
fn a_link_fails_if_the_source_is_down_or_no_sync_begins_in_30_seconds() {
    let engine = |link_up, copying| Some(SyncProgress { link_up, copying, offset: 90 });
    let mut monitor = LinkMonitor::new(secs(0));
    for (at, source_offset, engine, expected) in [
        (29, Ok(100), None, ("copying", None)),
        (30, Ok(100), engine(false, false), ("failed", None)),
        (99, Ok(100), engine(false, true), ("copying", None)),
        (100, Ok(100), engine(true, false), ("up", Some(10))),
        (200, Err("refused".into()), engine(true, false), ("failed", None)),
        (229, Ok(100), engine(false, false), ("copying", None)),
    ] {
        let (link, lag) = monitor.step(secs(at), source_offset, engine);
        let link = match link {
            SourceLink::Copying => "copying",
            SourceLink::Up => "up",
            SourceLink::Failed(_) | SourceLink::Diverged { .. } => "failed",
        };
        assert_eq!((link, lag), expected, "at {at} s");
    }
}

#[test]
fn a_cut_over_waits_until_the_engine_has_caught_up_or_it_is_forced() {
    for (link_up, copying, offset, done) in
        [(true, false, 99, false), (true, false, 100, true), (false, true, 0, false), (false, false, 100, false)]
    {
        assert_eq!(SyncProgress { link_up, copying, offset }.has_reached(100), done);
    }
    let update = |following, force_cut_over| SourceInput::Update { following, force_cut_over, epoch: Some(1) };
    let mut machine = SourceMachine::default();
    let inputs = [
        update(true, true),
        SourceInput::Follow { epoch: 1, source: source("x") },
        update(false, false),
        update(false, true),
    ];
    let allows_writes = inputs.map(|input| {
        machine.step(input);
        machine.allows_writes()
    });
    assert_eq!(allows_writes, [false, false, false, true]);
}

#[test]
fn a_copy_is_replaced_only_by_data_that_continues_it_or_that_a_user_has_accepted() {
    let history = |id: &str, offset, previous: (&str, u64)| History {
        id: id.into(),
        offset,
        previous: (previous.0.into(), previous.1),
        has_keys: true,
    };
    let copy = history("a", 100, ("", 0));
    for (what, source, may_sync) in [
        ("it has gone on", history("a", 500, ("", 0)), true),
        ("it has failed over", history("b", 500, ("a", 101)), true),
        ("it has restarted from an old snapshot", history("b", 60, ("a", 51)), false),
        ("it has restarted empty", history("b", 0, ("", 0)), false),
    ] {
        assert_eq!([None, Some("c")].map(|accepted| copy.may_sync_with(&source, accepted)), [may_sync; 2], "{what}");
        assert!(copy.may_sync_with(&source, Some(&source.id)) && History::default().may_sync_with(&source, None));
    }
}
