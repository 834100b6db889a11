//! The sequence of one slot migration.
//!
//! Valkey 9 and Redis 8.4 move slots atomically: they send a snapshot, then the writes since, and change the owner in
//! a short pause. Older engines move key by key with `MIGRATE`, and redirect each client to the node that has its key.

use std::net::IpAddr;

use super::commands::{ClusterOp, SlotState};
use crate::shards::{
    command::{MigrationRequest, SlotMigration},
    report::MigrationMethod,
    slots::Slots,
    view::ClusterView,
};

/// How many slots are opened together. The engine syncs `nodes.conf` to disk after each batch.
const SLOTS_PER_BATCH: usize = 64;
/// The most bytes in one `MIGRATE`, which blocks both engines. A larger key is sent alone.
const BYTES_PER_MIGRATE: u64 = 2 << 20;

/// What the agent does next. It passes the result to [`MigrationMachine::step`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MigrationStep {
    /// Yields [`StepOutput::View`].
    ReadView,
    /// Log the start of the migration to the pod at this address.
    Begin(IpAddr),
    /// Connect to the target's agent, and send it the function libraries. Each primary has its own, so a new shard
    /// would otherwise have none.
    CopyLibraries,

    /// Make the engine log in to other engines as the system user. The replication password is valid in one shard only.
    UseOperatorLogin,
    StartExport,
    /// Yields [`StepOutput::Job`] or [`StepOutput::Busy`].
    PollExport,
    CancelExport,
    /// Undo `UseOperatorLogin`. May yield [`StepOutput::Busy`].
    UseReplicaLogin,

    StartImport,
    /// Yields [`StepOutput::Job`] or [`StepOutput::Busy`].
    PollImport,
    CancelImport,

    AskTarget(MigrationRequest),
    Apply(ClusterOp),
    /// Move some keys of this slot. Yields [`StepOutput::MoreKeys`] unless the slot is now empty.
    MoveKeys(u16),

    Finish(Result<(), String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepOutput {
    Done,
    View(ClusterView),
    /// The engine is running a script.
    Busy,
    Job(JobState),
    MoreKeys,
}

/// The engine's status of an atomic migration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobState {
    pub state: String,
    pub error: String,
}

#[derive(Clone, Debug)]
pub struct MigrationMachine {
    migration: SlotMigration,
    current: MigrationStep,
    /// Key by key: the slots that are open now, and those that are still to be opened.
    batch: Slots,
    remaining: Slots,
    /// Atomic: the result, held back until the clean-up step has run.
    result: Result<(), String>,
}

impl MigrationMachine {
    pub fn new(migration: SlotMigration) -> Self {
        let remaining = migration.slots.clone();
        Self { migration, current: MigrationStep::ReadView, batch: Slots::default(), remaining, result: Ok(()) }
    }

    pub fn current(&self) -> &MigrationStep {
        &self.current
    }

    /// Takes the result of the current step, and moves to the next. With `stopping`, the migration ends at the first
    /// point at which no slot is half moved.
    pub fn step(&mut self, result: Result<StepOutput, String>, stopping: bool) {
        self.current = match (self.current.clone(), result) {
            (MigrationStep::CancelExport, _) => MigrationStep::PollExport,
            (MigrationStep::StartExport | MigrationStep::PollExport, Err(error)) => self.end_export(Err(error)),
            (_, Err(error)) => MigrationStep::Finish(Err(error)),
            (step, Ok(StepOutput::Busy | StepOutput::MoreKeys)) => step,
            (_, Ok(StepOutput::View(view))) => self.check(&view),
            (MigrationStep::PollExport, Ok(StepOutput::Job(job))) => self.watch_export(job, stopping),
            (_, Ok(StepOutput::Job(job))) => self.watch_import(job, stopping),
            (step, Ok(StepOutput::Done)) => self.after(step, stopping),
        };
    }

    fn after(&mut self, done: MigrationStep, stopping: bool) -> MigrationStep {
        use MigrationStep::*;
        let (method, target) = (self.migration.method, self.migration.to.clone());
        match done {
            Begin(_) if method == MigrationMethod::Import => StartImport,
            Begin(_) => CopyLibraries,
            CopyLibraries if method == MigrationMethod::Export => UseOperatorLogin,
            UseOperatorLogin => StartExport,
            StartExport => PollExport,
            StartImport => PollImport,
            UseReplicaLogin | CancelImport => Finish(self.result.clone()),
            CopyLibraries | Apply(ClusterOp::SetSlots(_, SlotState::Node(_))) => self.open_batch(stopping),
            AskTarget(MigrationRequest::Import { slots, .. }) => {
                Apply(ClusterOp::SetSlots(slots, SlotState::Migrating(target)))
            }
            Apply(_) => self.move_keys_after(None),
            MoveKeys(slot) => self.move_keys_after(Some(slot)),
            AskTarget(_) => Apply(ClusterOp::SetSlots(self.batch.clone(), SlotState::Node(target))),
            ReadView | PollExport | CancelExport | PollImport | Finish(_) => done,
        }
    }

    fn check(&self, view: &ClusterView) -> MigrationStep {
        let SlotMigration { slots, from, to, .. } = &self.migration;
        // The operator repeats its commands, so one may arrive after the slots have moved.
        if view.find(from).is_none_or(|source| !slots.without(&source.slots).is_empty()) {
            return MigrationStep::Finish(Ok(()));
        }
        match view.find(to).and_then(|target| target.address) {
            Some(address) => MigrationStep::Begin(address),
            None => MigrationStep::Finish(Err("the engine does not know the target's address".into())),
        }
    }

    fn watch_export(&mut self, JobState { state, error }: JobState, stopping: bool) -> MigrationStep {
        match state.as_str() {
            "success" => self.end_export(Ok(())),
            "failed" | "cancelled" => self.end_export(Err(format!("{state}: {error}"))),
            _ if stopping => MigrationStep::CancelExport,
            _ => MigrationStep::PollExport,
        }
    }

    fn end_export(&mut self, result: Result<(), String>) -> MigrationStep {
        self.result = result;
        MigrationStep::UseReplicaLogin
    }

    fn watch_import(&mut self, JobState { state, error }: JobState, stopping: bool) -> MigrationStep {
        if state == "completed" {
            MigrationStep::Finish(Ok(()))
        } else if state == "failed" || state == "canceled" || !error.is_empty() || stopping {
            // Redis would retry for ever, although the source may be gone.
            self.result = Err(format!("{state}: {error}"));
            MigrationStep::CancelImport
        } else {
            MigrationStep::PollImport
        }
    }

    fn open_batch(&mut self, stopping: bool) -> MigrationStep {
        if stopping || self.remaining.is_empty() {
            return MigrationStep::Finish(Ok(()));
        }
        self.batch = self.remaining.iter().take(SLOTS_PER_BATCH).collect();
        self.remaining = self.remaining.without(&self.batch);
        MigrationStep::AskTarget(MigrationRequest::Import {
            slots: self.batch.clone(),
            from: self.migration.from.clone(),
        })
    }

    fn move_keys_after(&self, emptied: Option<u16>) -> MigrationStep {
        match self.batch.iter().find(|slot| Some(*slot) > emptied) {
            Some(slot) => MigrationStep::MoveKeys(slot),
            // The target takes ownership first. In the other order, each node would redirect clients to the other.
            None => MigrationStep::AskTarget(MigrationRequest::TakeOwnership(self.batch.clone())),
        }
    }
}

/// Given the size of each key in bytes, how many keys go into each `MIGRATE`.
pub fn key_batches(sizes: impl IntoIterator<Item = u64>) -> Vec<usize> {
    let mut batches: Vec<(usize, u64)> = Vec::new();
    for size in sizes {
        match batches.last_mut().filter(|(_, bytes)| bytes + size <= BYTES_PER_MIGRATE) {
            Some((keys, bytes)) => (*keys, *bytes) = (*keys + 1, *bytes + size),
            None => batches.push((1, size)),
        }
    }
    batches.into_iter().map(|(keys, _)| keys).collect()
}
