//! Switchovers and forced promotions that users ask for. No I/O.
//!
//! A request is first accepted in status, for one epoch, and only then carried out. So a crash can repeat a command,
//! but never in a situation that the user did not see.

use larder_api::{
    redis::RedisClusterStatus,
    requests::{self, Outcome, Requests, Served},
};
use larder_protocol::{failover::State, wire::Command};

use super::{observe::Observed, plan::Order};
use crate::{reconcile::Pass, workload::Pod};

/// What will be done and the command for it, or why it is refused.
type Ruling = Result<(String, Order), String>;

/// The pods of which one is the primary: the cluster's, or those of each shard.
pub trait Scene {
    fn epoch(&self, pod: &str) -> u64;
    fn primary_beside(&self, pod: &str) -> Option<&str>;
    fn is_promoting(&self, pod: &str) -> bool;
    fn may_succeed(&self, pod: &Pod) -> bool;
    fn switchover(&self, to: &Pod) -> Ruling;
    fn promotion(&self, pod: &Pod) -> Ruling;
}

impl Scene for Observed {
    fn epoch(&self, _: &str) -> u64 {
        self.record.epoch
    }

    fn primary_beside(&self, _: &str) -> Option<&str> {
        self.primary().map(|pod| &*pod.name)
    }

    fn is_promoting(&self, pod: &str) -> bool {
        self.record.holder_pod() == Some(pod)
    }

    fn may_succeed(&self, pod: &Pod) -> bool {
        self.is_eligible(pod)
    }

    fn switchover(&self, to: &Pod) -> Ruling {
        judge_switchover(self, to)
    }

    fn promotion(&self, pod: &Pod) -> Ruling {
        judge_promotion(self, pod)
    }
}

pub fn is_pending(requests: &Requests) -> bool {
    [&requests.switchover, &requests.promote].into_iter().flatten().any(|served| served.outcome == Outcome::Accepted)
}

/// The requests as status should show them, and the commands for those that are under way.
pub fn serve(pass: &Pass, seen: &Observed, at_work: bool) -> (Requests, Vec<Order>) {
    let before = pass.full_status::<RedisClusterStatus>().requests;
    let mut orders = Vec::new();
    if !at_work {
        return (before, orders);
    }
    let (cluster, pods) = (seen.cluster(), &seen.workload.pods);
    let scene: &dyn Scene = if seen.is_sharded { &cluster } else { seen };
    let [switchover, promote] = [requests::SWITCHOVER, requests::PROMOTE].map(|name| pass.annotation(name));
    let switchover = advance(switchover, before.switchover, pods, scene, |pod| scene.switchover(pod), &mut orders);
    let promote = advance(promote, before.promote, pods, scene, |pod| scene.promotion(pod), &mut orders);
    (Requests { switchover, promote }, orders)
}

fn advance(
    request: Option<&str>,
    served: Option<Served>,
    pods: &[Pod],
    scene: &dyn Scene,
    judge: impl Fn(&Pod) -> Ruling,
    orders: &mut Vec<Order>,
) -> Option<Served> {
    let accepted = served.clone().filter(|served| served.outcome == Outcome::Accepted);
    let Some(token) = request else {
        let withdrawn =
            |accepted| Served { outcome: Outcome::Refused, message: "the annotation was removed".into(), ..accepted };
        return accepted.map(withdrawn).or(served);
    };
    let accepted = accepted.filter(|accepted| accepted.token == token);
    if accepted.is_none() && served.as_ref().is_some_and(|served| served.token == token) {
        return served;
    }

    let name = requests::target(token);
    let now = scene.epoch(name) as i64;
    let epoch = accepted.as_ref().map_or(now, |accepted| accepted.epoch);
    let end = |outcome, message: String| Some(Served { token: token.into(), outcome, message, epoch });
    if scene.primary_beside(name) == Some(name) {
        return end(
            Outcome::Done,
            accepted.map_or(format!("{name} is the primary already"), |accepted| accepted.message),
        );
    }
    if epoch != now {
        return if scene.is_promoting(name) {
            accepted
        } else {
            end(Outcome::Refused, "another pod became the primary meanwhile".into())
        };
    }
    let Some(pod) = pods.iter().find(|pod| pod.name == name) else {
        return end(
            Outcome::Refused,
            format!("this cluster has no pod {:?}; the annotation's form is POD@TOKEN", name),
        );
    };
    match judge(pod) {
        Ok((message, _)) if accepted.as_ref().is_some_and(|accepted| accepted.message != message) => {
            end(Outcome::Refused, format!("the data of {name} has changed since the request was accepted"))
        }
        Ok((_, order)) if accepted.is_some() => {
            orders.push(order);
            accepted
        }
        Ok((message, _)) => end(Outcome::Accepted, message),
        // Between the old primary's last write and the new one's swap there is no primary, as expected.
        Err(_) if accepted.is_some() && scene.primary_beside(name).is_none() && scene.may_succeed(pod) => accepted,
        Err(why) => end(Outcome::Refused, why),
    }
}

fn judge_switchover(seen: &Observed, to: &Pod) -> Ruling {
    let primary = seen.primary().ok_or("there is no primary to hand over")?;
    if !seen.is_in_sync(to) || to.terminating {
        return Err(format!("{} is not in sync", to.name));
    }
    if let Some(pod) =
        [primary, to].into_iter().find(|pod| seen.report(pod).is_none_or(|report| !report.status.reaches_api))
    {
        return Err(format!("the agent of {} cannot be reached, or cannot reach the API server", pod.name));
    }
    let command = Command::Handover { epoch: seen.record.epoch, to: to.name.clone() };
    Ok((
        format!("a handover from {} to {}, with no write lost", primary.name, to.name),
        (primary.name.clone(), command),
    ))
}

fn judge_promotion(seen: &Observed, pod: &Pod) -> Ruling {
    let is_served = |pod| matches!(seen.state(pod), Some(State::Primary | State::Replica | State::Promoting));
    if seen.workload.pods.iter().any(is_served) {
        return Err("the cluster has a primary; ask for a switchover instead".into());
    }
    let report = seen.report(pod).filter(|report| matches!(report.status.state, State::Electing(_)));
    let report = report.ok_or(format!("{} is not running, is loading, or cannot be reached", pod.name))?;
    let last = seen.record.holder_pod().unwrap_or("the last primary");
    let loss = match report.status.position {
        Some(at) => format!(
            "it has data up to offset {} of epoch {}, and whatever {last} accepted after that is lost",
            at.offset, at.epoch
        ),
        None => format!("it has no data, so all that {last} and the other pods hold is lost"),
    };
    Ok((
        format!("a forced promotion of {}: {loss}", pod.name),
        (pod.name.clone(), Command::Force { epoch: seen.record.epoch, position: report.status.position }),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::redis::observe::tests::{ELECTING, record, seen};

    /// Of a request for the pod `new`, after each sight in turn.
    fn outcomes(judge: fn(&Observed, &Pod) -> Ruling, sights: [Observed; 3]) -> [Outcome; 3] {
        let mut served = None;
        sights.map(|seen| {
            let pods = &seen.workload.pods;
            served = advance(Some("new@1"), served.take(), pods, &seen, |pod| judge(&seen, pod), &mut Vec::new());
            served.as_ref().unwrap().outcome
        })
    }

    #[test]
    fn a_promotion_that_the_lease_shows_before_the_agent_reports_it_is_done() {
        let sights = [
            seen(record(1, "old", &[]), [(ELECTING, 1), (ELECTING, 1)]),
            seen(record(2, "new", &[]), [(ELECTING, 1), (ELECTING, 1)]),
            seen(record(2, "new", &[]), [(State::Syncing, 2), (State::Primary, 2)]),
        ];
        assert_eq!(outcomes(judge_promotion, sights), [Outcome::Accepted, Outcome::Accepted, Outcome::Done]);
    }

    #[test]
    fn a_switchover_outlasts_the_moment_with_no_primary() {
        let sights = [
            seen(record(1, "old", &["new"]), [(State::Primary, 1), (State::Replica, 1)]),
            seen(record(1, "old", &["new"]), [(State::Fencing, 1), (State::Replica, 1)]),
            seen(record(2, "new", &[]), [(State::Syncing, 2), (State::Primary, 2)]),
        ];
        assert_eq!(outcomes(judge_switchover, sights), [Outcome::Accepted, Outcome::Accepted, Outcome::Done]);
    }

    #[test]
    fn a_promotion_is_refused_once_the_lease_names_another_pod() {
        let sights = [
            seen(record(1, "old", &[]), [(ELECTING, 1), (ELECTING, 1)]),
            seen(record(1, "old", &[]), [(ELECTING, 1), (ELECTING, 1)]),
            seen(record(2, "old", &[]), [(State::Primary, 2), (State::Syncing, 2)]),
        ];
        assert_eq!(outcomes(judge_promotion, sights), [Outcome::Accepted, Outcome::Accepted, Outcome::Refused]);
    }
}
