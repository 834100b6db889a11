//! Decides which scheduled backups are deleted.

use larder_api::status::Phase;

/// How many of the backups that have failed since the last complete one are kept.
const FAILURES_KEPT: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposal {
    Keep,
    DeleteWithFiles,
    /// Only the RedisBackup is deleted. The bucket may be unreachable, so removing its files could hang.
    Delete,
}

/// One decision for each of a cluster's backups, which are given by their phases, newest first.
pub fn disposals(phases: impl Iterator<Item = Option<Phase>>, keep: usize) -> Vec<Disposal> {
    let (mut complete, mut failed) = (0, 0);
    let disposal = |phase| {
        complete += usize::from(phase == Some(Phase::Ready));
        failed += usize::from(phase == Some(Phase::Failed));
        match phase {
            Some(Phase::Ready) if complete > keep.max(1) => Disposal::DeleteWithFiles,
            Some(Phase::Failed) if complete > 0 => Disposal::DeleteWithFiles,
            Some(Phase::Failed) if failed > FAILURES_KEPT => Disposal::Delete,
            _ => Disposal::Keep,
        }
    };
    phases.map(disposal).collect()
}

#[cfg(test)]
mod tests {
    use super::{Disposal::*, Phase::*, *};

    #[test]
    fn only_complete_backups_count_and_the_newest_always_stays() {
        let phases = [Running, Failed, Failed, Failed, Failed, Ready, Failed, Ready, Ready].map(Some);
        let expected = [Keep, Keep, Keep, Keep, Delete, Keep, DeleteWithFiles, Keep, DeleteWithFiles];
        assert_eq!(disposals(phases.into_iter(), 2), expected);
        assert_eq!(disposals([Some(Ready), None].into_iter(), 0), [Keep; 2]);
    }
}
