//! Carries out the steps of the real [`Export`] and [`Import`], one at a time.

use larder_protocol::shards::{
    MigrationRequest, Ownership, SlotMigration, Slots,
    agent::{ClusterOp, Export, ExportStep, Import, ImportStep, ShardInput, Task, plan_claim},
};

use crate::world::{Guard, PODS, World};

pub struct RunningTask {
    work: Work,
    pub is_stopped: bool,
    /// The same at both ends of one attempt.
    connection: u32,
    /// A step that takes two turns has had its first.
    is_waiting: bool,
    request: Option<MigrationRequest>,
    is_answered: bool,
}

#[derive(Clone)]
enum Work {
    Export(Export, SlotMigration),
    Import(Import, SlotMigration),
    Purge,
}

/// `None` while the step is still under way.
type Outcome<T = ()> = Option<Result<T, String>>;

fn failure<T>(cause: &str) -> Outcome<T> {
    Some(Err(cause.into()))
}

impl World {
    pub fn start_task(&mut self, pod: usize, task: Task) {
        let work = match task {
            Task::Export(migration) => Work::Export(Export::new(migration.clone(), String::new()), migration),
            Task::Import(migration) => {
                Work::Import(Import::new(migration.clone(), &self.pods[pod].ownership()), migration)
            }
            Task::Purge => Work::Purge,
        };
        let (is_stopped, is_waiting, request, is_answered) = Default::default();
        self.pods[pod].task =
            Some(RunningTask { work, connection: self.new_id(), is_stopped, is_waiting, request, is_answered });
    }

    fn task(&mut self, pod: usize) -> &mut RunningTask {
        self.pods[pod].task.as_mut().expect("only a running task takes a step")
    }

    /// The pod at the other end, while its task runs and can be reached.
    fn peer(&self, pod: usize) -> Option<usize> {
        let connection = |pod: usize| self.pods[pod].task.as_ref().map(|task| task.connection);
        (0..PODS).find(|other| *other != pod && connection(*other) == connection(pod) && self.connects(pod, *other))
    }

    fn finish(&mut self, pod: usize, result: Result<(), String>) {
        self.trace(pod, || format!("its task ends: {result:?}"));
        self.pods[pod].task = None;
        self.tell(pod, ShardInput::TaskFinished(result));
    }

    pub fn run_task(&mut self, pod: usize) {
        let Some(work) = self.pods[pod].task.as_ref().map(|task| task.work.clone()) else { return };
        let next = match work {
            Work::Purge => return self.purge(pod),
            Work::Export(mut machine, migration) => {
                if let ExportStep::Finish(result) = machine.current() {
                    self.pods[pod].has_exported = result.is_ok();
                    result.iter().for_each(|()| self.count("a move was completed"));
                    return self.finish(pod, result.clone());
                }
                let Some(result) = self.export(pod, machine.current(), &migration) else { return };
                self.trace(pod, || format!("{:.40}: {result:?}", format!("{:?}", machine.current())));
                machine.step(result, &self.pods[pod].ownership());
                Work::Export(machine, migration)
            }
            Work::Import(mut machine, migration) => {
                if let ImportStep::Finish(result) = machine.current() {
                    return self.finish(pod, result.clone());
                }
                let Some(result) = self.import(pod, machine.current(), &migration.slots) else { return };
                self.trace(pod, || format!("{:.40}: {result:?}", format!("{:?}", machine.current())));
                machine.step(result, &self.pods[pod].ownership());
                Work::Import(machine, migration)
            }
        };
        (self.task(pod).work, self.task(pod).is_waiting) = (next, false);
    }

    fn purge(&mut self, pod: usize) {
        let (own, engine) = (self.pods[pod].ownership().slots, &mut self.pods[pod].engine);
        let foreign = Slots::all().without(&own);
        engine.importing = Slots::default();
        if engine.is_primary() && !engine.is_fenced && foreign.without(&engine.view.slots_of_peers()).is_empty() {
            engine.delete_keys(&foreign);
            return self.finish(pod, Ok(()));
        }
        self.finish(pod, Err("it cannot delete the keys yet".into()));
    }

    fn record_step(&mut self, pod: usize, ownership: &Ownership) -> Outcome {
        if self.pods[pod].is_established() {
            self.record(pod, ownership.clone()).then_some(Ok(()))
        } else {
            failure("deposed")
        }
    }

    fn export(&mut self, pod: usize, step: &ExportStep, migration: &SlotMigration) -> Outcome {
        match step {
            ExportStep::Ask(request) => self.ask(pod, request, migration),
            ExportStep::Record(ownership) => self.record_step(pod, ownership),
            ExportStep::Copy => self.copy(pod, &migration.slots),
            ExportStep::Release { forced } => {
                if *forced || !self.is_atomic {
                    let held = migration.slots.within(&self.pods[pod].engine.view.me.slots);
                    self.apply(pod, &[ClusterOp::DeleteSlots(held)]);
                }
                Some(Ok(()))
            }
            ExportStep::Resume | ExportStep::Finish(_) => {
                self.pods[pod].engine.is_paused_for_move = false;
                Some(Ok(()))
            }
        }
    }

    fn ask(&mut self, pod: usize, request: &MigrationRequest, migration: &SlotMigration) -> Outcome {
        if !std::mem::replace(&mut self.task(pod).is_waiting, true) {
            if let MigrationRequest::Prepare { .. } = request {
                let target = self
                    .pod_with_id(&migration.to)
                    .filter(|it| self.connects(pod, *it) && self.pods[*it].task.is_none());
                let connection = self.task(pod).connection;
                if let Some(target) = target {
                    self.tell(target, ShardInput::ImportRequested(migration.clone()));
                    let imports = |task: &&mut RunningTask| matches!(task.work, Work::Import(..));
                    self.pods[target].task.iter_mut().filter(imports).for_each(|task| task.connection = connection);
                }
            } else if let Some(target) = self.peer(pod) {
                self.task(target).request = Some(request.clone());
            }
        }
        match std::mem::take(&mut self.task(pod).is_answered) {
            true => Some(Ok(())),
            // A slow target can make the source give up at any time.
            false if self.peer(pod).is_none() || self.rng.percent(2) => failure("no answer"),
            false => None,
        }
    }

    /// It takes two turns, and writes are paused for the second.
    fn copy(&mut self, pod: usize, slots: &Slots) -> Outcome {
        let is_writable = |pod: &usize| self.pods[*pod].engine.is_primary() && !self.pods[*pod].engine.is_fenced;
        let Some(target) = self.peer(pod).filter(is_writable) else { return failure("the target refuses the keys") };
        let owns_all = slots.without(&self.pods[pod].engine.view.me.slots).is_empty();
        if self.task(pod).is_stopped || !owns_all {
            return failure("the source no longer serves the slots");
        }
        let is_last = std::mem::replace(&mut self.task(pod).is_waiting, true);
        self.pods[pod].engine.is_paused_for_move = is_last && self.has(Guard::FinalPause);
        let connection = Some(self.task(pod).connection).filter(|_| self.is_atomic);
        if is_last && self.pods[target].engine.import_connection != connection {
            return failure("the import has failed");
        }
        self.pods[target].engine.import_connection = connection;
        let keys = self.pods[pod].engine.keys.clone();
        self.pods[target].engine.keys.extend(keys.into_iter().filter(|(slot, _)| slots.contains(*slot)));
        is_last.then_some(Ok(()))
    }

    pub fn drop_failed_import(&mut self, pod: usize) {
        let is_connected = self.pods[pod].task.is_some() && self.peer(pod).is_some();
        let engine = &mut self.pods[pod].engine;
        if !is_connected && engine.import_connection.take().is_some() {
            engine.delete_keys(&engine.importing.clone());
            self.count("an engine dropped the keys of an import");
        }
    }

    fn answer(&mut self, pod: usize) {
        self.peer(pod).into_iter().for_each(|source| self.task(source).is_answered = true);
    }

    fn import(&mut self, pod: usize, step: &ImportStep, slots: &Slots) -> Outcome<Option<MigrationRequest>> {
        let done = Some(Ok(None));
        match step {
            ImportStep::Record(ownership) => self.record_step(pod, ownership).map(|result| result.map(|()| None)),
            ImportStep::Open | ImportStep::Sync if self.task(pod).is_stopped => failure("stopped"),
            ImportStep::Open => {
                self.pods[pod].engine.delete_keys(slots);
                self.pods[pod].engine.importing = slots.clone();
                done
            }
            ImportStep::Answer => {
                if !std::mem::replace(&mut self.task(pod).is_waiting, true) {
                    self.answer(pod);
                }
                let request = self.task(pod).request.take().map(|request| Ok(Some(request)));
                request.or_else(|| failure("the source has gone").filter(|_| self.peer(pod).is_none()))
            }
            ImportStep::Keep if !self.is_atomic || !self.has(Guard::KeepKeys) => done,
            ImportStep::Keep => {
                self.pods[pod].engine.import_connection.take().map_or(failure("the import has failed"), |_| done)
            }
            ImportStep::Sync if !self.has(Guard::TargetSync) || self.replicate(pod ^ 1) == Some(pod) => done,
            ImportStep::Sync => failure("a replica does not catch up").filter(|_| self.rng.percent(10)),
            ImportStep::Claim if !self.pods[pod].is_established() => failure("deposed"),
            ImportStep::Claim if !self.pods[pod].engine.is_primary() => None,
            ImportStep::Claim => {
                self.apply(pod, &plan_claim(&self.pods[pod].engine.view, slots));
                self.answer(pod);
                done
            }
            ImportStep::Finish(_) => done,
        }
    }
}
