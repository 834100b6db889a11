//! The operator's next risky step: which pod to restart, when to hand over, and when a scale-down is safe.

/// One pod of a StatefulSet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub ordinal: u32,
    pub outdated: bool,
    /// It predates the StatefulSet's volume. Kubernetes creates no later pod while such a pod exists.
    pub lacks_volume: bool,
    /// Ready and, in a RedisCluster, the primary or an eligible replica.
    pub in_sync: bool,
    /// Its container is not running, so stopping it loses nothing.
    pub down: bool,
    pub terminating: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Shard {
    /// The pods that exist, in order.
    pub pods: Vec<Pod>,
    /// The size of the StatefulSet now.
    pub size: u32,
    pub wanted: u32,
    pub primary: Primary,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Primary {
    /// Memcached has none.
    #[default]
    NotNeeded,
    Serving(u32),
    /// Nobody takes writes. The last holder, if there was one, may have the only good copy.
    Absent {
        last: Option<u32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Restart(u32),
    Handover { to: u32 },
}

impl Shard {
    /// The size that the StatefulSet may have now. It keeps the primary's pod until that has handed over.
    pub fn safe_size(&self) -> u32 {
        match self.primary {
            Primary::Serving(primary) if primary >= self.wanted => self.size.max(primary + 1),
            Primary::Absent { last: Some(last) } if last >= self.wanted => self.size.max(last + 1),
            // In an election, any pod that is still there may be the one with the data.
            Primary::Absent { last: Some(_) }
                if self.pods.iter().any(|pod| pod.ordinal >= self.wanted && pod.in_sync) =>
            {
                self.size
            }
            _ => self.wanted,
        }
    }

    /// Whether the StatefulSet must do without its volume for now. While a pod lacks it, Kubernetes neither removes a
    /// pod nor creates a later one, and the pods that lack it cannot be replaced before both have happened.
    pub fn must_defer_volume(&self) -> bool {
        let staying = || self.pods.iter().filter(|pod| !pod.terminating);
        let resizing = self.size != self.wanted || staying().any(|pod| pod.ordinal >= self.wanted);
        let first_is_alone = self.wanted > 1 && staying().all(|pod| pod.ordinal == 0);
        staying().any(|pod| pod.lacks_volume) && (resizing || first_is_alone)
    }

    pub fn next_step(&self) -> Option<Step> {
        let primary = match self.primary {
            Primary::Serving(ordinal) => Some(ordinal),
            _ => None,
        };
        let staying = || self.pods.iter().filter(|pod| pod.ordinal < self.wanted && !pod.terminating);
        let outdated = || staying().filter(|pod| pod.outdated && Some(pod.ordinal) != primary);
        let successor = || {
            let able = staying().filter(|pod| pod.in_sync && Some(pod.ordinal) != primary);
            able.min_by_key(|pod| pod.outdated).map(|pod| Step::Handover { to: pod.ordinal })
        };

        // A pod that serves nobody goes at once, so that a corrected spec is never stuck behind a broken one.
        // With no primary, one that runs may hold the last copy.
        let leaderless = matches!(self.primary, Primary::Absent { last: Some(_) });
        if let Some(pod) = outdated().find(|pod| if leaderless { pod.down } else { !pod.in_sync }) {
            return Some(Step::Restart(pod.ordinal));
        }
        if matches!(self.primary, Primary::Absent { .. }) {
            return None;
        }
        if primary.is_some_and(|primary| primary >= self.wanted) {
            return successor();
        }

        let blocker = staying().find(|pod| pod.lacks_volume);
        let is_well = |ordinal| match self.pods.iter().find(|pod| pod.ordinal == ordinal) {
            Some(pod) => pod.in_sync && !pod.terminating,
            None => blocker.is_some_and(|blocker| blocker.ordinal < ordinal),
        };
        if !(0..self.wanted).all(is_well) || self.pods.iter().any(|pod| pod.ordinal >= self.wanted) {
            return None;
        }
        let next = blocker.or_else(|| outdated().next()).or_else(|| staying().find(|pod| pod.outdated))?;
        if Some(next.ordinal) != primary || self.wanted == 1 {
            return Some(Step::Restart(next.ordinal));
        }
        successor()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One word a pod: `o` outdated, `v` lacks its volume, `!` not in sync, `x` down, `t` terminating, `-` missing.
    fn shard(pods: &str, wanted: u32, primary: Primary) -> Shard {
        let words = || pods.split(' ').zip(0..);
        let pods = words().filter(|(word, _)| *word != "-").map(|(word, ordinal)| Pod {
            ordinal,
            outdated: word.contains(['o', 'v']),
            lacks_volume: word.contains('v'),
            in_sync: !word.contains(['!', 'x']),
            down: word.contains('x'),
            terminating: word.contains('t'),
        });
        Shard { pods: pods.collect(), size: words().count() as u32, wanted, primary }
    }

    fn step(pods: &str, wanted: u32, primary: u32) -> Option<Step> {
        shard(pods, wanted, Primary::Serving(primary)).next_step()
    }

    #[test]
    fn replicas_restart_one_at_a_time_and_the_primary_last() {
        assert_eq!(step("o o o", 3, 0), Some(Step::Restart(1)));
        for waiting in ["o ot o", "o - o", "o ! o"] {
            assert_eq!(step(waiting, 3, 0), None, "{waiting}");
        }
        assert_eq!(step("o . o", 3, 0), Some(Step::Restart(2)));
        assert_eq!(step("o . .", 3, 0), Some(Step::Handover { to: 1 }));
        assert_eq!(step("o . .", 3, 1), Some(Step::Restart(0)));
        assert_eq!(step(". . .", 3, 1), None);
    }

    #[test]
    fn a_broken_pod_is_replaced_as_soon_as_the_spec_changes() {
        assert_eq!(step("o o ox", 3, 0), Some(Step::Restart(2)));
        assert_eq!(step("o o x", 3, 0), None);
        assert_eq!(shard("ox ox", 2, Primary::Absent { last: None }).next_step(), Some(Step::Restart(0)));
    }

    #[test]
    fn with_no_primary_a_running_pod_is_never_restarted() {
        let absent = Primary::Absent { last: Some(0) };
        assert_eq!(shard("x o! o", 3, absent).next_step(), None);
        assert_eq!(shard("ox o! o", 3, absent).next_step(), Some(Step::Restart(0)));
    }

    #[test]
    fn a_lone_primary_restarts_without_a_handover() {
        assert_eq!(step("o", 1, 0), Some(Step::Restart(0)));
        assert_eq!(step("o -", 2, 0), None);
    }

    #[test]
    fn a_scale_down_keeps_the_primary_until_it_has_handed_over() {
        let before = shard(". . .", 1, Primary::Serving(2));
        assert_eq!((before.safe_size(), before.next_step()), (3, Some(Step::Handover { to: 0 })));
        assert_eq!(shard("! . .", 1, Primary::Serving(2)).next_step(), None);
        assert_eq!(shard(". . .", 1, Primary::Serving(0)).safe_size(), 1);
        assert_eq!(shard("! ! x", 1, Primary::Absent { last: Some(2) }).safe_size(), 3);
        assert_eq!(shard("x ! .", 1, Primary::Absent { last: Some(0) }).safe_size(), 3);
    }

    #[test]
    fn volumes_are_added_in_the_order_in_which_kubernetes_can_create_pods() {
        assert_eq!(step("v v v", 3, 0), Some(Step::Handover { to: 1 }));
        assert_eq!(step("v v v", 3, 1), Some(Step::Restart(0)));
        assert_eq!(step(". v -", 3, 1), Some(Step::Handover { to: 0 }));
        assert_eq!(step(". v -", 3, 0), Some(Step::Restart(1)));
    }

    #[test]
    fn a_volume_waits_until_the_pods_to_hand_over_to_exist() {
        let defers = |pods, wanted| shard(pods, wanted, Primary::Serving(0)).must_defer_volume();
        assert!(defers("v", 3) && defers("v v v", 2) && defers("v -", 2));
        assert!(!defers("v", 1) && !defers("v v!", 2) && !defers("- v", 2) && !defers(". -", 3));
    }

    #[test]
    fn memcached_restarts_one_pod_at_a_time() {
        assert_eq!(shard("o o", 2, Primary::NotNeeded).next_step(), Some(Step::Restart(0)));
        assert_eq!(shard("! o", 2, Primary::NotNeeded).next_step(), None);
        assert_eq!(shard("o o o", 1, Primary::NotNeeded).safe_size(), 1);
    }
}
