//! Every write that a primary has run, as a tree: each promotion starts a branch.

use std::{iter, ops::Range, time::Duration};

/// A data set: the first `len` keys of a branch, and all that the branch started from. The default is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeySet {
    pub branch: usize,
    pub len: usize,
}

#[derive(Default)]
pub struct Branch {
    pub parent: Option<KeySet>,
    /// The engine process that is the branch's primary, and when it ended.
    pub engine: (u64, Option<Duration>),
    pub epoch: u64,
    /// How long the branch's primary has taken writes, not counting pauses and stalls.
    pub served: Duration,
    /// When each key was written, on the clock of `served`.
    pub writes: Vec<Duration>,
    /// How many of the writes were acknowledged.
    pub acknowledged: usize,
    pub gated: bool,
    /// How many of the writes were confirmed by `WAIT 1`.
    pub confirmed: usize,
    /// The longest fence time that was in force.
    pub fence: Duration,
}

pub struct History {
    pub branches: Vec<Branch>,
    /// The branch of the newest primary.
    newest: usize,
}

impl History {
    pub fn new() -> Self {
        Self { branches: vec![Branch::default()], newest: 0 }
    }

    pub fn fork(&mut self, from: KeySet, run: u64, epoch: u64, gated: bool) -> KeySet {
        let keys = self.fork_aside(from, run, epoch, gated);
        self.newest = keys.branch;
        keys
    }

    /// Starts a branch that does not become the group's data.
    pub fn fork_aside(&mut self, from: KeySet, run: u64, epoch: u64, gated: bool) -> KeySet {
        self.branches.push(Branch { parent: Some(from), engine: (run, None), epoch, gated, ..Branch::default() });
        KeySet { branch: self.branches.len() - 1, len: 0 }
    }

    pub fn record_end(&mut self, run: u64, now: Duration) {
        self.branches.iter_mut().filter(|it| it.engine.0 == run).for_each(|it| it.engine.1 = Some(now));
    }

    pub fn write(&mut self, keys: &mut KeySet) {
        let branch = &mut self.branches[keys.branch];
        branch.writes.push(branch.served);
        keys.len = branch.writes.len();
    }

    pub fn acknowledge(&mut self, keys: KeySet) {
        let branch = &mut self.branches[keys.branch];
        branch.acknowledged = branch.acknowledged.max(keys.len);
    }

    /// All that the newest primary has had.
    pub fn latest(&self) -> KeySet {
        KeySet { branch: self.newest, len: self.branches[self.newest].writes.len() }
    }

    fn ancestry(&self, keys: KeySet) -> impl Iterator<Item = KeySet> {
        iter::successors(Some(keys), |keys| self.branches[keys.branch].parent)
    }

    pub fn count(&self, keys: KeySet) -> usize {
        self.ancestry(keys).map(|part| part.len).sum()
    }

    /// How many keys of this branch are in the data set.
    pub fn share(&self, keys: KeySet, branch: usize) -> usize {
        self.ancestry(keys).find(|part| part.branch == branch).map_or(0, |part| part.len)
    }

    /// The keys that are in `had` and not in `kept`, by branch.
    pub fn missing(&self, had: KeySet, kept: KeySet) -> Vec<(usize, Range<usize>)> {
        let gaps = self.ancestry(had).map(|part| (part.branch, self.share(kept, part.branch)..part.len));
        gaps.filter(|(_, gap)| !gap.is_empty()).collect()
    }
}
