//! Retries of object-store tasks, and the stages of a restore.

use larder_protocol::{
    backup::{BackupFile, StoreOperation, StoreRequest, StoreTask, TaskState},
    backup_tasks::{TaskAction, TaskInput, TaskMachine},
    bootstrap::restore::RestoreStage,
};

use crate::fixtures::secs;

fn request(id: &str, verb: StoreOperation) -> TaskInput {
    let work = StoreRequest { operation: verb, url: "s3://a".into(), endpoint: None, region: None, scope: None };
    TaskInput::Requested(Box::new(StoreTask {
        id: id.into(),
        request: work,
        variables: Default::default(),
        traceparent: None,
    }))
}

fn success(id: &str) -> TaskInput {
    let file = BackupFile { name: "dump.rdb".into(), bytes: 1, sha256: String::new(), taken_at: None, shard: None };
    TaskInput::Ended { id: id.into(), result: Ok(Some(file)) }
}

fn runs(machine: &mut TaskMachine, at: u64, input: TaskInput) -> bool {
    machine.step(secs(at), input).iter().any(|action| matches!(action, TaskAction::Run(_)))
}

/// A machine whose engine runs from the download of the task `first`.
fn downloaded() -> TaskMachine {
    let mut machine = TaskMachine::new(RestoreStage::AwaitingDownload);
    assert!(runs(&mut machine, 0, request("first", StoreOperation::Restore)));
    let install = TaskAction::InstallDownload { id: "first".into(), has_file: true };
    assert_eq!(machine.step(secs(0), success("first")).last(), Some(&install));
    machine.step(secs(0), TaskInput::Installed { id: "first".into(), result: Ok(()) });
    assert_eq!(machine.restore_stage(), &RestoreStage::Downloaded("first".into()));
    machine
}

#[test]
fn a_task_is_retried_with_a_backoff_until_it_succeeds() {
    let (mut machine, mut now, backup) =
        (TaskMachine::new(RestoreStage::Finished), 0, || request("t", StoreOperation::BackUp));
    assert_eq!([runs(&mut machine, 0, backup()), runs(&mut machine, 0, backup())], [true, false]);
    for backoff in [5, 10, 20, 40, 80, 160, 320, 600, 600] {
        machine.step(secs(now), TaskInput::Ended { id: "t".into(), result: Err("403".into()) });
        now += backoff;
        assert_eq!([runs(&mut machine, now - 1, backup()), runs(&mut machine, now, backup())], [false, true]);
        assert_eq!(machine.states().next().unwrap().1, &TaskState::Failed("403".into()));
    }
    assert!(matches!(machine.step(secs(now), success("t"))[..], [TaskAction::LogResult { .. }]));
    assert!(!runs(&mut machine, now + 9999, backup()));
}

#[test]
fn the_oldest_of_more_than_16_ended_tasks_is_forgotten() {
    let mut machine = TaskMachine::new(RestoreStage::Finished);
    machine.step(secs(0), request("running", StoreOperation::BackUp));
    for number in 0..17 {
        machine.step(secs(number), request(&number.to_string(), StoreOperation::Remove));
        let actions = machine.step(secs(number), success(&number.to_string()));
        assert_eq!(actions.contains(&TaskAction::Forget("0".into())), number == 16);
    }
    assert_eq!(machine.states().count(), 17);
}

#[test]
fn a_restore_ends_with_the_first_primary_and_never_runs_again() {
    for (restoring, epoch, ends) in
        [(true, None, false), (true, Some(0), false), (true, Some(1), true), (false, None, true)]
    {
        let mut machine = downloaded();
        let actions = machine.step(secs(1), TaskInput::Update { restoring, epoch });
        let finish = vec![TaskAction::FinishRestore { installed: true }, TaskAction::Forget("first".into())];
        assert_eq!(actions, if ends { finish } else { vec![] }, "{restoring} {epoch:?}");

        machine.step(secs(2), TaskInput::Update { restoring: true, epoch: None });
        let on_new_backup = machine.step(secs(2), request("second", StoreOperation::Restore));
        assert_eq!(on_new_backup, if ends { vec![] } else { vec![TaskAction::KillEngine] });
    }
}

#[test]
fn a_download_that_the_engine_cannot_load_is_discarded_and_can_be_replaced() {
    let mut machine = downloaded();
    assert_eq!(machine.step(secs(1), TaskInput::LoadFailed("bad".into()))[0], TaskAction::DiscardDownload);
    assert_eq!(machine.restore_stage(), &RestoreStage::AwaitingDownload);
    assert_eq!(machine.states().next().unwrap().1, &TaskState::Failed("the engine cannot load the file: bad".into()));
    let actions = machine.step(secs(1), request("second", StoreOperation::Restore));
    assert!(matches!(&actions[..], [TaskAction::Forget(id), TaskAction::Run(_)] if id == "first"), "{actions:?}");
    assert_eq!(machine.step(secs(2), success("first")), [], "a forgotten download is not installed");
}
