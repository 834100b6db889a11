//! Which of a schedule's backups go. No I/O.

use larder_api::status::Phase;

/// Of those that have failed since the last complete one.
const FAILURES_KEPT: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Stays,
    GoesWithFiles,
    /// The bucket may be away, and the removal of what little it wrote would hang.
    Goes,
}

/// `phases` are of one cluster's backups, the newest first.
pub fn fates(phases: impl Iterator<Item = Option<Phase>>, keep: usize) -> Vec<Fate> {
    let (mut complete, mut failed) = (0, 0);
    let fate = |phase| {
        complete += usize::from(phase == Some(Phase::Ready));
        failed += usize::from(phase == Some(Phase::Failed));
        match phase {
            Some(Phase::Ready) if complete > keep.max(1) => Fate::GoesWithFiles,
            Some(Phase::Failed) if complete > 0 => Fate::GoesWithFiles,
            Some(Phase::Failed) if failed > FAILURES_KEPT => Fate::Goes,
            _ => Fate::Stays,
        }
    };
    phases.map(fate).collect()
}

#[cfg(test)]
mod tests {
    use super::{Fate::*, Phase::*, *};

    #[test]
    fn only_complete_backups_count_and_the_newest_always_stays() {
        let phases = [Running, Failed, Failed, Failed, Failed, Ready, Failed, Ready, Ready].map(Some);
        let expected = [Stays, Stays, Stays, Stays, Goes, Stays, GoesWithFiles, Stays, GoesWithFiles];
        assert_eq!(fates(phases.into_iter(), 2), expected);
        assert_eq!(fates([Some(Ready), None].into_iter(), 0), [Stays; 2]);
    }
}
