//! The order of a move's steps. [`Ownership`] explains why a failure between any two of them loses nothing.
//!
//! The source serves the slots until the very end, and the target none of them. So clients get no `ASK` and no `TRYAGAIN`.

use crate::shards::{Direction, MigrationRequest, Ownership, SlotMigration, Transfer};

/// The most bytes in one `MIGRATE`, which blocks both engines. A larger key is sent alone.
const BYTES_PER_MIGRATE: u64 = 2 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExportStep {
    Ask(MigrationRequest),
    /// Wait until the Lease has this.
    Record(Ownership),
    /// Copy the keys, and pause writes once the target's engine has them all.
    Copy,
    /// Stop serving the slots, and keep their keys. An engine that exports does that by itself, unless this is `forced`.
    Release {
        forced: bool,
    },
    /// End the copy, and let writes go on.
    Resume,
    Finish(Result<(), String>),
}

/// The source's side of a move.
#[derive(Clone, Debug)]
pub struct Export {
    migration: SlotMigration,
    current: ExportStep,
    /// The target may take the slots.
    has_offered: bool,
    result: Result<(), String>,
}

impl Export {
    pub fn new(migration: SlotMigration, password: String) -> Self {
        let current = ExportStep::Ask(MigrationRequest::Prepare { migration: migration.clone(), password });
        Self { migration, current, has_offered: false, result: Ok(()) }
    }

    pub fn current(&self) -> &ExportStep {
        &self.current
    }

    /// Takes the result of the current step, and what the Lease says now.
    pub fn step(&mut self, result: Result<(), String>, own: &Ownership) {
        use {ExportStep::*, MigrationRequest::*};
        let failed = result.is_err();
        self.result = std::mem::replace(&mut self.result, Ok(())).and(result);
        self.current = match (&self.current, failed) {
            (Ask(Prepare { .. }), false) => {
                let direction = Direction::To(self.migration.between.1);
                Record(own.with_transfer(Transfer { slots: self.migration.slots.clone(), direction }))
            }
            (Record(recorded), false) if recorded.transfer.is_some() => Copy,
            (Copy, false) => {
                self.has_offered = true;
                Ask(Commit)
            }
            (Copy, true) => Resume,
            (Ask(Commit), false) => Release { forced: false },
            (Release { forced: false }, false) => Ask(Claim),
            // Whatever became of the target, the engine takes no further write to these slots.
            (Ask(Commit | Claim), _) | (Release { .. }, true) => Release { forced: true },
            (Release { forced: true }, false) => Resume,
            // Only the target's Lease can settle what has been offered.
            (Resume, _) if !self.has_offered => Record(own.closed()),
            _ => Finish(self.result.clone()),
        };
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImportStep {
    /// Wait until the Lease has this.
    Record(Ownership),
    /// Delete any keys of the slots, and let the source write to them.
    Open,
    /// Answer the source's last request, and wait for its next.
    Answer,
    /// Make the copied keys independent of the source. Until then, an engine that imports drops them if the source fails.
    Keep,
    /// Wait until the replicas have all that the engine has.
    Sync,
    /// Serve the slots.
    Claim,
    Finish(Result<(), String>),
}

/// The target's side of a move.
#[derive(Clone, Debug)]
pub struct Import {
    migration: SlotMigration,
    current: ImportStep,
    is_committing: bool,
}

impl Import {
    pub fn new(migration: SlotMigration, own: &Ownership) -> Self {
        let transfer = Transfer { slots: migration.slots.clone(), direction: Direction::From(migration.between.0) };
        Self { migration, current: ImportStep::Record(own.with_transfer(transfer)), is_committing: false }
    }

    pub fn current(&self) -> &ImportStep {
        &self.current
    }

    /// Takes the result of the current step, which for `Answer` is the next request, and what the Lease says now.
    pub fn step(&mut self, result: Result<Option<MigrationRequest>, String>, own: &Ownership) {
        use ImportStep::*;
        let has_slots = self.migration.slots.without(&own.slots).is_empty();
        self.current = match (&self.current, result) {
            // The Lease has decided, whether or not the source is still there.
            (Answer, _) if has_slots => Claim,
            (Claim, Ok(_)) => Record(own.closed()),
            (_, Err(error)) => Finish(Err(error)),
            (Record(recorded), _) if recorded.transfer.is_none() => Finish(Ok(())),
            (Record(_), _) if !has_slots => Open,
            (Answer, Ok(Some(MigrationRequest::Sync))) => Sync,
            (Answer, Ok(Some(MigrationRequest::Commit))) => Keep,
            (Keep, _) => {
                self.is_committing = true;
                Sync
            }
            (Answer | Finish(_), _) => Finish(Err("the source has sent a request out of order".into())),
            (Sync, _) if self.is_committing => Record(own.with_slots(&self.migration.slots)),
            (Record(_) | Open | Sync, _) => Answer,
        };
    }
}

/// Given the size of each key in bytes, how many keys and bytes go into each `MIGRATE`.
pub fn key_batches(sizes: impl IntoIterator<Item = u64>) -> Vec<(usize, u64)> {
    let mut batches: Vec<(usize, u64)> = Vec::new();
    for size in sizes {
        match batches.last_mut().filter(|(_, bytes)| bytes + size <= BYTES_PER_MIGRATE) {
            Some((keys, bytes)) => (*keys, *bytes) = (*keys + 1, *bytes + size),
            None => batches.push((1, size)),
        }
    }
    batches
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_large_key_is_migrated_alone() {
        const MIB: u64 = 1 << 20;
        let batches = super::key_batches([10, 10, 100 * MIB, MIB, MIB, 1]);
        assert_eq!(batches, [(2, 20), (1, 100 * MIB), (2, 2 * MIB), (1, 1)]);
    }
}
