//! What becomes of a deleted cluster's children when their hold is released.

use crate::{rediscluster::snapshot::AbandonedHold, runtime::Propagation};

pub struct HoldRelease {
    pub hold: AbandonedHold,
    pub children: Propagation,
}

pub fn plan_release(hold: AbandonedHold) -> HoldRelease {
    // Only a deletion with `--cascade=orphan` leaves a child with no owner.
    let children = if hold.read_service_owners == Some(0) { Propagation::Orphan } else { Propagation::Cascade };
    HoldRelease { hold, children }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Key;

    #[test]
    fn the_children_are_kept_only_after_an_orphaning_deletion() {
        let are_kept = [None, Some(1), Some(0)].map(|read_service_owners| {
            let hold = AbandonedHold { key: Key::global("hold"), uid: "uid".into(), read_service_owners };
            plan_release(hold).children == Propagation::Orphan
        });
        assert_eq!(are_kept, [false, false, true]);
    }
}
