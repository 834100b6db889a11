//! Plans rollouts and scaling: the size of each StatefulSet, and which pod to restart or hand over to next.
//!
//! The same rules serve a RedisCluster without shards, each shard of one with shards, and a Memcached. Replicas restart
//! one at a time, and the primary restarts last, after a handover. A lone pod whose restart or eviction would lose the data
//! gets a *spare pod* to hand over to, which is removed again afterwards.

/// One pod of a StatefulSet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub ordinal: u32,
    pub outdated: bool,
    /// It was created before the StatefulSet had a volume. Kubernetes creates no later pod while such a pod exists.
    pub lacks_volume: bool,
    /// Its data is on a volume that its replacement gets too.
    pub keeps_data: bool,
    /// It is ready and, in a RedisCluster, it is the primary or has all of the primary's data.
    pub in_sync: bool,
    /// Its container is not running, and deleting it loses nothing.
    pub down: bool,
    pub terminating: bool,
    /// A drain may be waiting to evict it.
    pub on_cordoned_node: bool,
    /// Its engine has refused a setting that it reads at start, or has too little room for the data. Or the pod is ready,
    /// but its agent cannot be asked.
    pub unsound: bool,
}

/// The pods of one StatefulSet.
#[derive(Clone, Debug, Default)]
pub struct Group {
    /// The pods that exist, by ordinal.
    pub pods: Vec<Pod>,
    /// The StatefulSet's size now.
    pub size: u32,
    /// The size that the spec asks for.
    pub wanted: u32,
    pub primary: Primary,
    /// A new primary is attaching its replicas, so `in_sync` is about to change.
    pub regrouping: bool,
    /// No replica can get in sync before the primary has been upgraded, as in a standby whose source is newer.
    pub primary_refuses_replicas: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Primary {
    /// A Memcached has none, and a shard without slots has nothing to hand over.
    #[default]
    NotNeeded,
    Serving(u32),
    /// No pod takes writes. The last primary, if there was one, may have the only good copy of the data.
    Absent {
        last: Option<u32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Restart(u32),
    Handover { to: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupPlan {
    /// The size that the spec asks for, or 2 while there is to be a spare pod.
    pub wanted: u32,
    /// The size that the StatefulSet may have now.
    pub size: u32,
    /// The StatefulSet must do without its new volume for now.
    pub defer_volume: bool,
    /// The group's next step. The caller takes at most one of the steps of all groups.
    pub step: Option<Step>,
}

/// Plans each group of one cache.
pub fn plan(groups: Vec<Group>) -> Vec<GroupPlan> {
    // Further restarts would give the other pods the same fault.
    let is_held = groups.iter().flat_map(|group| &group.pods).any(|pod| pod.unsound && !pod.outdated);
    let mut has_spare_pod = false;
    let plan = |mut group: Group| {
        // One group at a time, unless the pod is already stopping, or a drain may be waiting for it.
        let cannot_wait = group.size > 1 || group.pods.iter().any(|pod| pod.terminating || pod.on_cordoned_node);
        if group.needs_spare_pod() && (cannot_wait || !has_spare_pod) {
            (group.wanted, has_spare_pod) = (2, true);
        }
        let defer_volume = group.must_defer_volume();
        for pod in &mut group.pods {
            // While the volume is deferred, a restarted pod would come back without it.
            pod.lacks_volume &= !defer_volume;
            pod.outdated &= !(is_held && pod.in_sync);
        }
        let step = group.next_step().filter(|_| !group.regrouping);
        GroupPlan { wanted: group.wanted, size: group.safe_size(), defer_volume, step }
    };
    groups.into_iter().map(plan).collect()
}

impl Group {
    fn needs_spare_pod(&self) -> bool {
        let is_going = |pod: &Pod| {
            !pod.keeps_data && (pod.outdated || pod.lacks_volume || pod.terminating || pod.on_cordoned_node)
        };
        self.wanted == 1
            && match (self.primary, self.pods.iter().find(|pod| pod.ordinal == 0)) {
                (Primary::Serving(_), Some(first)) => is_going(first),
                (Primary::Serving(primary), None) => primary == 1,
                // As in the middle of the handover to the spare pod.
                (Primary::Absent { last: Some(_) }, first) => self.size > 1 && first.is_none_or(is_going),
                (Primary::Absent { last: None } | Primary::NotNeeded, _) => false,
            }
    }

    /// A scale-down keeps the primary's pod until that has handed over, and an in-sync replica until one that stays is.
    fn safe_size(&self) -> u32 {
        match self.primary {
            Primary::Serving(primary) if primary >= self.wanted => self.size.max(primary + 1),
            Primary::Serving(primary) if self.wanted > 1 => {
                let mut replicas = self.pods.iter().filter(|it| it.ordinal != primary && it.in_sync && !it.terminating);
                let first = replicas.next().map_or(0, |pod| pod.ordinal + 1);
                self.wanted.max(first.min(self.size))
            }
            // With no primary, any pod may be the one with the data.
            Primary::Absent { last: Some(last) } => self.wanted.max(self.size).max(last + 1),
            _ => self.wanted,
        }
    }

    /// While a pod lacks the StatefulSet's volume, Kubernetes neither removes a pod nor creates a later one. So scaling
    /// must finish, and a pod to hand over to must exist, before the volume is added.
    fn must_defer_volume(&self) -> bool {
        let staying = || self.pods.iter().filter(|pod| !pod.terminating);
        let resizing = self.size != self.wanted || staying().any(|pod| pod.ordinal >= self.wanted);
        let first_is_alone = self.wanted > 1 && staying().all(|pod| pod.ordinal == 0);
        staying().any(|pod| pod.lacks_volume && pod.ordinal < self.wanted) && (resizing || first_is_alone)
    }

    fn next_step(&self) -> Option<Step> {
        let primary = match self.primary {
            Primary::Serving(ordinal) => Some(ordinal),
            _ => None,
        };
        let staying = || self.pods.iter().filter(|pod| pod.ordinal < self.wanted && !pod.terminating);
        let outdated = || staying().filter(|pod| pod.outdated && Some(pod.ordinal) != primary);
        let handover = || {
            let candidates = staying().filter(|pod| pod.in_sync && Some(pod.ordinal) != primary);
            candidates.min_by_key(|pod| pod.outdated).map(|pod| Step::Handover { to: pod.ordinal })
        };

        // An outdated pod that serves nobody is replaced at once, so that a corrected spec is never stuck behind a
        // broken pod. But with no primary, a running pod may hold the last copy.
        let has_lost_primary = matches!(self.primary, Primary::Absent { last: Some(_) });
        if let Some(pod) = outdated().find(|pod| if has_lost_primary { pod.down } else { !pod.in_sync }) {
            return Some(Step::Restart(pod.ordinal));
        }
        if matches!(self.primary, Primary::Absent { .. }) {
            return None;
        }
        // There will be nobody to hand over to. The other pods must first have shown that the new spec starts.
        let (last, others): (Vec<_>, Vec<_>) = self.pods.iter().partition(|pod| Some(pod.ordinal) == primary);
        let only_waits = |pod: &&Pod| !(pod.outdated || pod.in_sync || pod.down || pod.terminating || pod.unsound);
        if let [pod @ Pod { outdated: true, keeps_data: true, terminating: false, .. }] = last[..]
            && self.primary_refuses_replicas
            && self.pods.len() == self.size as usize
            && others.iter().all(only_waits)
        {
            return Some(Step::Restart(pod.ordinal));
        }
        if primary.is_some_and(|primary| primary >= self.wanted) {
            return handover();
        }

        let blocker = staying().find(|pod| pod.lacks_volume);
        let is_healthy = |ordinal| match self.pods.iter().find(|pod| pod.ordinal == ordinal) {
            Some(pod) => pod.in_sync && !pod.terminating,
            None => blocker.is_some_and(|blocker| blocker.ordinal < ordinal),
        };
        if !(0..self.wanted).all(is_healthy) || self.pods.iter().any(|pod| pod.ordinal >= self.wanted) {
            return None;
        }
        let next = blocker.or_else(|| outdated().next()).or_else(|| staying().find(|pod| pod.outdated))?;
        if Some(next.ordinal) != primary || (self.wanted == 1 && next.keeps_data) {
            return Some(Step::Restart(next.ordinal));
        }
        handover()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One word for each pod: `o` outdated, `v` lacks its volume, `k` keeps its data, `!` not in sync, `x` down, `t` terminating,
    /// `c` on a cordoned node, `?` unsound, `-` missing, `.` none of these.
    fn group(pods: &str, wanted: u32, primary: Primary) -> Group {
        let words = || pods.split(' ').zip(0..);
        let pods = words().filter(|(word, _)| *word != "-").map(|(word, ordinal)| Pod {
            ordinal,
            outdated: word.contains(['o', 'v']),
            lacks_volume: word.contains('v'),
            keeps_data: word.contains('k'),
            in_sync: !word.contains(['!', 'x']),
            down: word.contains('x'),
            terminating: word.contains('t'),
            on_cordoned_node: word.contains('c'),
            unsound: word.contains('?'),
        });
        Group { pods: pods.collect(), size: words().count() as u32, wanted, primary, ..Group::default() }
    }

    fn step(pods: &str, wanted: u32, primary: u32) -> Option<Step> {
        group(pods, wanted, Primary::Serving(primary)).next_step()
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
        assert_eq!(group("ox ox", 2, Primary::Absent { last: None }).next_step(), Some(Step::Restart(0)));
    }

    #[test]
    fn with_no_primary_a_running_pod_is_never_restarted() {
        let absent = Primary::Absent { last: Some(0) };
        assert_eq!(group("x o! o", 3, absent).next_step(), None);
        assert_eq!(group("ox o! o", 3, absent).next_step(), Some(Step::Restart(0)));
    }

    #[test]
    fn a_lone_primary_restarts_in_place_only_if_its_volume_keeps_the_data() {
        assert_eq!(step("ok", 1, 0), Some(Step::Restart(0)));
        assert_eq!(step("o", 1, 0), None);
        assert_eq!(step("ok -", 2, 0), None);
    }

    #[test]
    fn a_primary_that_refuses_its_replicas_restarts_in_place_after_them_if_its_volume_keeps_the_data() {
        let refusing =
            |pods| Group { primary_refuses_replicas: true, ..group(pods, 3, Primary::Serving(0)) }.next_step();
        assert_eq!(refusing("ok o! !"), Some(Step::Restart(1)));
        assert_eq!((refusing("ok ! !"), step("ok ! !", 3, 0)), (Some(Step::Restart(0)), None));
        for waiting in ["o ! !", "ok x !", "ok - !", "ok ?! !", "ok . !", "k ! !"] {
            assert_eq!(refusing(waiting), None, "{waiting}");
        }
    }

    #[test]
    fn a_spare_pod_carries_a_lone_pods_data_through_its_restart() {
        for (pods, primary, size, step) in [
            ("o", 0, 2, None),
            ("t", 0, 2, None),
            ("o !", 0, 2, None),
            ("o .", 0, 2, Some(Step::Handover { to: 1 })),
            ("o .", 1, 2, Some(Step::Restart(0))),
            ("- .", 1, 2, None),
            ("! .", 1, 2, None),
            (". .", 1, 2, Some(Step::Handover { to: 0 })),
            (". .", 0, 1, None),
            ("o o o", 0, 2, None),
            ("kt", 0, 1, None),
            ("c", 0, 2, None),
            ("c .", 0, 2, None),
            ("kc", 0, 1, None),
        ] {
            let plan = plan(vec![group(pods, 1, Primary::Serving(primary))])[0];
            assert_eq!((plan.size, plan.step), (size, step), "{pods} with the primary {primary}");
        }
        let shards = plan(vec![group("o", 1, Primary::Serving(0)); 3]);
        assert_eq!(Vec::from_iter(shards.iter().map(|it| (it.size, it.step))), [(2, None), (1, None), (1, None)]);
        assert!(plan(vec![group("c", 1, Primary::Serving(0)); 3]).iter().all(|shard| shard.size == 2));
    }

    #[test]
    fn a_scale_down_keeps_the_only_replica_that_is_in_sync() {
        let size = |pods, wanted| group(pods, wanted, Primary::Serving(0)).safe_size();
        assert_eq!([size(". ! . . .", 2), size(". . . . .", 2), size(". ! !", 2), size(". ! .", 1)], [3, 2, 2, 1]);
    }

    #[test]
    fn a_scale_down_keeps_the_primary_until_it_has_handed_over() {
        let before = group(". . .", 1, Primary::Serving(2));
        assert_eq!((before.safe_size(), before.next_step()), (3, Some(Step::Handover { to: 0 })));
        assert_eq!(group("! . .", 1, Primary::Serving(2)).next_step(), None);
        assert_eq!(group(". . .", 1, Primary::Serving(0)).safe_size(), 1);
        assert_eq!(group("! ! x", 1, Primary::Absent { last: Some(2) }).safe_size(), 3);
        assert_eq!(group("x ! !", 1, Primary::Absent { last: Some(0) }).safe_size(), 3);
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
        let defers = |pods, wanted| group(pods, wanted, Primary::Serving(0)).must_defer_volume();
        assert!(defers("v", 3) && defers("v v v", 2) && defers("v -", 2));
        assert!(!defers("v", 1) && !defers("v v!", 2) && !defers("- v", 2) && !defers(". -", 3));
    }

    #[test]
    fn an_updated_pod_that_is_unsound_holds_back_the_healthy_pods_of_every_group() {
        let steps = |groups: [&str; 2]| {
            let plans = plan(groups.map(|pods| group(pods, 3, Primary::Serving(0))).into());
            [plans[0].step, plans[1].step]
        };
        assert_eq!(steps(["o ? o", "o o o"]), [None, None]);
        assert_eq!(steps(["o ? o", "o o ox"]), [None, Some(Step::Restart(2))]);
        assert_eq!(steps(["o . o?", "o o o"]), [Some(Step::Restart(2)), Some(Step::Restart(1))]);
    }

    #[test]
    fn memcached_restarts_one_pod_at_a_time() {
        assert_eq!(group("o o", 2, Primary::NotNeeded).next_step(), Some(Step::Restart(0)));
        assert_eq!(group("! o", 2, Primary::NotNeeded).next_step(), None);
        assert_eq!(group("o o o", 1, Primary::NotNeeded).safe_size(), 1);
    }
}
