//! From pods and reports to the cluster that the plans go by.

use std::collections::BTreeSet;

use larder_api::redis::{RedisClusterSpec, RedisClusterStatus};
use larder_protocol::{
    shards::{Cluster, Member, Node, Presence, Shard},
    transfer::Progress,
};

use crate::{
    reconcile::Pass,
    redis::observe::Observed,
    runtime::Kind,
    workload::{Pod, Workload},
};

impl Observed {
    /// Those that exist, and those that last had slots: their StatefulSet may have been deleted by hand.
    pub fn find_shards(&mut self, pass: &Pass) {
        let names = &self.workload.names;
        let (sets, pods) = (pass.labelled(Kind::StatefulSet, names.base()), pass.labelled(Kind::Pod, names.base()));
        let status = pass.full_status::<RedisClusterStatus>().shards;
        let mut indexes = BTreeSet::from_iter(sets.iter().filter_map(|set| names.ordinal(&set.key.name)));
        indexes.extend(pods.iter().filter_map(|pod| names.shard_of(&pod.key.name)));
        indexes.extend(status.iter().filter(|shard| !shard.slots.is_empty()).map(|shard| shard.index as u32));
        self.add_shards(pass, indexes);
    }

    /// Adds those of the spec. A new cluster also needs each shard of the volumes or the backup that it starts from.
    pub fn expect_shards(&mut self, pass: &Pass, spec: &RedisClusterSpec) {
        let (wanted, formed) = (spec.shards.unwrap_or(0) as u32, is_formed(pass, self));
        (self.wanted, self.formed) = (Some((wanted, spec.replicas as u32)), formed);
        let tasks = self.workload.pods.iter().filter_map(|pod| self.report(pod)).flat_map(|it| it.tasks.values());
        let of_backup =
            tasks.filter_map(
                |task| if let Progress::Done(Some(file)) = task { Some(file.shard.as_ref()?.of) } else { None },
            );
        let of_volumes = self.claims.iter().filter(|claim| !claim.blank).filter_map(|claim| Some(claim.shard? + 1));
        let count = of_backup.chain(of_volumes).filter(|_| !formed).fold(wanted, u32::max);
        self.add_shards(pass, 0..count.min(larder_api::shards::MAX));
    }

    fn add_shards(&mut self, pass: &Pass, indexes: impl IntoIterator<Item = u32>) {
        for index in indexes {
            self.shards.entry(index).or_insert_with(|| Workload::observe(pass, self.workload.names.of_shard(index)));
        }
        self.join_shards(pass);
    }

    pub fn join_shards(&mut self, pass: &Pass) {
        self.workload = Workload::joined(pass, self.workload.names.clone(), self.shards.values());
    }

    pub fn node(&self, pod: &Pod) -> Option<&Node> {
        self.report(pod)?.node.as_ref()
    }

    pub fn pod_named(&self, name: &str) -> Option<&Pod> {
        self.workload.pods.iter().find(|pod| pod.name == name)
    }

    pub fn cluster(&self) -> Cluster<'_> {
        let (wanted, replicas) = self.wanted.unwrap_or((self.shards.len() as u32, u32::MAX));
        let shards = self.shards.iter().map(|(index, shard)| {
            let ordinals = BTreeSet::from_iter((0..shard.size()).chain(shard.pods.iter().map(|pod| pod.ordinal)));
            let member = |ordinal: u32| {
                let pod = shard.pod(ordinal);
                Member {
                    pod: shard.names.pod(ordinal),
                    address: pod.and_then(|pod| pod.address),
                    host: pod.and_then(|pod| pod.host.as_deref()),
                    leaving: ordinal >= replicas || pod.is_some_and(|pod| pod.terminating),
                    presence: self.presence(shard, ordinal),
                }
            };
            Shard { index: *index, members: ordinals.into_iter().map(member).collect() }
        });
        Cluster::new(shards.collect(), wanted)
    }

    fn presence(&self, shard: &Workload, ordinal: u32) -> Presence<'_> {
        let pod = shard.pod(ordinal);
        if let Some(report) = pod.and_then(|pod| self.report(pod)) {
            return report.node.as_ref().map_or(Presence::Stopped, Presence::Reporting);
        }
        let claim = self.claims.iter().find(|claim| (claim.shard, claim.ordinal) == (shard.names.shard(), ordinal));
        let has_volume = pod.map_or(shard.has_volumes(), |pod| pod.has_claim) && claim.is_none_or(|claim| !claim.blank);
        match pod {
            Some(pod) if pod.running => Presence::Unreachable { ready: pod.ready },
            // A new cluster waits for the pods that are on their way, so that its primaries can be spread.
            _ if has_volume || !(self.formed || pod.is_some_and(|pod| pod.trouble.is_some())) => Presence::Stopped,
            _ => Presence::Vacant,
        }
    }

    /// It is its shard's primary, or has all of that one's data.
    pub fn is_in_step(&self, pod: &Pod, leader: Option<&Node>) -> bool {
        let is_with =
            |node: &Node| leader.is_some_and(|it| it.id() == node.id() || (node.linked && node.follows(it.id())));
        self.report(pod).is_some_and(|report| report.status.ready && report.node.as_ref().is_some_and(is_with))
    }
}

/// A RedisBackup of this cluster that has begun.
pub fn running_backup(pass: &Pass) -> Option<String> {
    let backups = pass.context.cache.with_prefix(Kind::RedisBackup, &pass.owner.key.sibling(""));
    let ours = backups.into_iter().find(|it| it.running && it.value()["spec"]["clusterName"] == pass.owner.key.name);
    ours.map(|backup| backup.key.name.clone())
}

fn is_formed(pass: &Pass, seen: &Observed) -> bool {
    seen.record.epoch > 0 || pass.full_status::<RedisClusterStatus>().epoch.is_some()
}
