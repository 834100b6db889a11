//! Which Kubernetes nodes the primaries are on. They take all writes, and the loss of one stops its shard for a moment.

use super::{NodeReport, Shard, ShardPod, ShardedCluster};

/// Where a pod runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    pub zone: Option<&'a str>,
    pub host: &'a str,
}

/// Picks one pod of each shard, so that the primaries are spread over the zones, and then over the hosts. Takes the places of
/// each shard's candidates, and returns the position of one of them. A shard that has a primary has just that candidate.
pub fn first_primaries<'a>(shards: &[Vec<Location<'a>>]) -> Vec<usize> {
    let zones = spread(&Vec::from_iter(shards.iter().map(|pods| pods.iter().map(|pod| pod.zone).collect())));
    let in_zone = |(pods, zone): (&Vec<Location<'a>>, &Option<_>)| {
        pods.iter().filter(|pod| Some(pod.zone) == *zone).map(|pod| pod.host).collect()
    };
    let hosts = spread(&Vec::from_iter(shards.iter().zip(&zones).map(in_zone)));
    shards
        .iter()
        .zip(hosts)
        .map(|(pods, host)| pods.iter().position(|pod| Some(pod.host) == host).unwrap_or(0))
        .collect()
}

/// Gives each shard one of its places, as evenly as is possible.
///
/// Each shard in turn takes the emptiest place that it can reach, if need be through a chain of shards that make room.
fn spread<P: Copy + PartialEq>(places: &[Vec<P>]) -> Vec<Option<P>> {
    let mut chosen = vec![None; places.len()];
    for newcomer in 0..places.len() {
        // Each place, the shard that would move there, and the step that names the place which that shard leaves.
        let mut steps = Vec::from_iter(places[newcomer].iter().map(|place| (*place, newcomer, None)));
        let mut next = 0;
        while let Some(&(left, ..)) = steps.get(next) {
            for shard in (0..newcomer).filter(|shard| chosen[*shard] == Some(left)) {
                for place in &places[shard] {
                    if steps.iter().all(|(known, ..)| known != place) {
                        steps.push((*place, shard, Some(next)));
                    }
                }
            }
            next += 1;
        }
        let load = |step: &usize| chosen.iter().filter(|place| **place == Some(steps[*step].0)).count();
        let mut step = (0..steps.len()).min_by_key(load);
        while let Some((place, shard, before)) = step.map(|step| steps[step]) {
            (chosen[shard], step) = (Some(place), before);
        }
    }
    chosen
}

impl<'a> ShardedCluster<'a> {
    /// How many other shards have their primary on this host, counting serving primaries that have no slots yet.
    pub fn primaries_on(&self, host: Option<&str>, except: &Shard) -> usize {
        let others = self.shards.iter().filter(|shard| shard.index != except.index).flat_map(Shard::nodes);
        others
            .filter(|(member, node)| member.host == host && node.is_primary() && (node.serving || node.owns_slots()))
            .count()
    }

    fn voters(&self) -> impl Iterator<Item = (&Shard<'a>, &ShardPod<'_>, &NodeReport)> {
        let leaders =
            self.shards.iter().filter_map(|shard| self.primary(shard).map(|(member, node)| (shard, member, node)));
        leaders.filter(|(_, _, node)| node.owns_slots())
    }

    /// A host with half of the primaries or more, and how many primaries it has.
    pub fn crowded_host(&self) -> Option<(&str, usize)> {
        let hosts = Vec::from_iter(self.voters().filter_map(|(_, member, _)| member.host));
        let counts = hosts.iter().map(|host| (*host, hosts.iter().filter(|other| *other == host).count()));
        counts.max_by_key(|(_, count)| *count).filter(|(_, count)| count * 2 >= hosts.len())
    }

    /// Among the replicas that are in sync and pass the test, the one on the host with the fewest primaries.
    pub fn successor<'s>(&self, shard: &'s Shard<'a>, test: impl Fn(&ShardPod) -> bool) -> Option<&'s ShardPod<'a>> {
        let (_, leader) = self.primary(shard)?;
        // A primary votes only for a node that it knows to be a replica.
        let is_known = |node: &NodeReport| {
            self.voters()
                .all(|(_, _, voter)| voter.view.find(node.id()).is_some_and(|it| it.follows == node.view.me.follows))
        };
        let able = shard
            .nodes()
            .filter(|(member, node)| node.linked && node.follows(leader.id()) && !member.leaving && is_known(node));
        able.map(|(member, _)| member).filter(|member| test(member)).min_by_key(|it| self.primaries_on(it.host, shard))
    }

    /// A replica to promote in order to spread the primaries. That takes a primary off the crowded host, or makes room
    /// elsewhere for one, and leaves no other host as crowded.
    pub fn spreading_handover(&self) -> Option<(&Shard<'a>, &ShardPod<'a>)> {
        let (host, count) = self.crowded_host()?;
        self.first_handover_off(host, count, &mut vec![host])
    }

    /// The first in a chain of handovers that takes one primary off this host, and leaves no other host with `limit`.
    fn first_handover_off<'s>(
        &'s self,
        host: &str,
        limit: usize,
        tried: &mut Vec<&'s str>,
    ) -> Option<(&'s Shard<'a>, &'s ShardPod<'a>)> {
        let mut crowd = Vec::from_iter(self.voters().filter(|(_, member, _)| member.host == Some(host)));
        // Move the most recently promoted primary last, since a user may have chosen it.
        crowd.sort_by_key(|(_, _, node)| node.view.me.epoch);
        let direct = crowd.iter().find_map(|(shard, _, _)| {
            Some((*shard, self.successor(shard, |member| self.primaries_on(member.host, shard) + 1 < limit)?))
        });
        direct.or_else(|| {
            crowd.iter().find_map(|(shard, _, _)| {
                let is_one_too_full = |member: &ShardPod| {
                    self.primaries_on(member.host, shard) + 1 == limit
                        && member.host.is_some_and(|host| !tried.contains(&host))
                };
                let next = self.successor(shard, is_one_too_full)?.host?;
                tried.push(next);
                self.first_handover_off(next, limit, tried)
            })
        })
    }
}
