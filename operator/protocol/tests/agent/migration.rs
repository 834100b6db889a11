//! The order of a slot migration's steps. Each table row is a step that is expected, and the result that it gets.

use larder_protocol::shards::{
    MigrationMethod, MigrationRequest, SlotMigration,
    agent::{
        ClusterOp, JobState, MigrationMachine,
        MigrationStep::{self, *},
        SlotState, StepOutput, key_batches,
    },
};

use crate::fixtures::*;

type Row = (MigrationStep, Result<StepOutput, String>);

const DONE: Result<StepOutput, String> = Ok(StepOutput::Done);
const BUSY: Result<StepOutput, String> = Ok(StepOutput::Busy);

fn job(state: &str, error: &str) -> Result<StepOutput, String> {
    Ok(StepOutput::Job(JobState { state: state.into(), error: error.into() }))
}

/// Plays the rows that follow `Begin`, and returns the migration's result.
#[track_caller]
fn play(migration: SlotMigration, stopping_from_row: Option<usize>, rows: &[&[Row]]) -> Result<(), String> {
    let mut machine = MigrationMachine::new(migration);
    for (step, result) in
        [(ReadView, Ok(StepOutput::View(view(PRIMARY, NO_SLOTS)))), (Begin([10, 0, 0, 2].into()), DONE)]
    {
        assert_eq!(machine.current(), &step);
        machine.step(result, false);
    }
    for (row, (step, result)) in rows.concat().into_iter().enumerate() {
        assert_eq!(machine.current(), &step, "row {row}");
        machine.step(result, stopping_from_row.is_some_and(|first| row >= first));
    }
    let Finish(result) = machine.current() else { panic!("it goes on with {:?}", machine.current()) };
    result.clone()
}

/// A batch of slots that each need one `MoveKeys`.
fn batch(range: &str) -> Vec<Row> {
    let open = [
        AskTarget(MigrationRequest::Import { slots: slots(range), from: "a".into() }),
        Apply(ClusterOp::SetSlots(slots(range), SlotState::Migrating("b".into()))),
    ];
    let close = [
        AskTarget(MigrationRequest::TakeOwnership(slots(range))),
        Apply(ClusterOp::SetSlots(slots(range), SlotState::Node("b".into()))),
    ];
    open.into_iter().chain(slots(range).iter().map(MoveKeys)).chain(close).map(|step| (step, DONE)).collect()
}

#[test]
fn a_migration_that_is_done_or_has_no_target_ends_at_once() {
    let unknown_target = SlotMigration { to: "c".into(), ..migration("0-9", MigrationMethod::Export) };
    for (migration, succeeds) in [(migration("990-1000", MigrationMethod::Export), true), (unknown_target, false)] {
        let mut machine = MigrationMachine::new(migration);
        machine.step(Ok(StepOutput::View(view(PRIMARY, NO_SLOTS))), false);
        assert!(matches!(machine.current(), Finish(result) if result.is_ok() == succeeds), "{machine:?}");
    }
}

#[test]
fn key_by_key_moves_64_slots_at_a_time_and_the_target_takes_ownership_first() {
    let mut last = batch("64-65");
    last.insert(2, (MoveKeys(64), Ok(StepOutput::MoreKeys)));
    assert_eq!(
        play(migration("0-65", MigrationMethod::KeyByKey), None, &[&[(CopyLibraries, DONE)], &batch("0-63"), &last]),
        Ok(())
    );
}

#[test]
fn key_by_key_stops_only_between_batches_or_on_an_error() {
    let (migration, start) = (|| migration("0-65", MigrationMethod::KeyByKey), [(CopyLibraries, DONE)]);
    assert_eq!(play(migration(), Some(0), &[&start]), Ok(()));
    assert_eq!(play(migration(), Some(1), &[&start, &batch("0-63")]), Ok(()));
    let failure = [(MoveKeys(1), Err("IOERR".into()))];
    assert_eq!(play(migration(), None, &[&start, &batch("0-63")[..3], &failure]), Err("IOERR".into()));
}

#[test]
fn an_export_always_restores_the_replication_login() {
    let start = [(CopyLibraries, DONE), (UseOperatorLogin, DONE)];
    let end = [(UseReplicaLogin, BUSY), (UseReplicaLogin, DONE)];
    let (started, running) = ((StartExport, DONE), (PollExport, job("replicating", "")));
    let cancelled = (PollExport, job("cancelled", "by user"));
    for (stopping, rows, expected) in [
        (None, vec![started.clone(), running.clone(), (PollExport, BUSY), (PollExport, job("success", ""))], Ok(())),
        (None, vec![(StartExport, Err("ERR".into()))], Err("ERR")),
        (None, vec![started.clone(), (PollExport, Err("closed".into()))], Err("closed")),
        (None, vec![started.clone(), (PollExport, job("failed", "OOM"))], Err("failed: OOM")),
        (Some(0), vec![started, running, (CancelExport, Err("BUSY".into())), cancelled], Err("cancelled: by user")),
    ] {
        let result = play(migration("0-9", MigrationMethod::Export), stopping, &[&start, &rows, &end]);
        assert_eq!(result, expected.map_err(String::from));
    }
}

#[test]
fn an_import_is_cancelled_on_its_first_error() {
    let poll = |state, error| (PollImport, job(state, error));
    for (stopping, rows, expected) in [
        (None, vec![poll("connecting", ""), (PollImport, BUSY), poll("completed", "")], Ok(())),
        (Some(0), vec![poll("completed", "")], Ok(())),
        (None, vec![poll("connecting", "refused"), (CancelImport, DONE)], Err("connecting: refused")),
        (None, vec![poll("failed", ""), (CancelImport, DONE)], Err("failed: ")),
        (Some(0), vec![poll("connecting", ""), (CancelImport, DONE)], Err("connecting: ")),
    ] {
        let result = play(migration("0-9", MigrationMethod::Import), stopping, &[&[(StartImport, DONE)], &rows]);
        assert_eq!(result, expected.map_err(String::from));
    }
}

#[test]
fn a_large_key_is_migrated_alone() {
    const MIB: u64 = 1 << 20;
    assert_eq!(key_batches([10, 10, 100 * MIB, MIB, MIB, 1]), [2, 1, 2, 1]);
}
