//! Plans the switchovers and forced promotions that users ask for by annotation.
//!
//! A request is first recorded in status as accepted, for one epoch, and only then carried out. So a crash of the
//! operator can repeat a command, but never in a situation that the user did not see.

use larder_api::requests::{self, PROMOTE, RequestOutcome, RequestStatus, Requests, SWITCHOVER};

use super::request_rules::{Approval, RequestRules};
use crate::{
    agents::PodCommand,
    rediscluster::snapshot::{Snapshot, Topology},
};

pub fn is_pending(requests: &Requests) -> bool {
    [&requests.switchover, &requests.promote]
        .into_iter()
        .flatten()
        .any(|served| served.outcome == RequestOutcome::Accepted)
}

/// Returns the requests as status should show them, and the commands for those that are under way.
pub fn plan(snapshot: &Snapshot, topology: &Topology) -> (Requests, Vec<PodCommand>) {
    let (previous, mut commands) = (snapshot.previous.requests.clone(), Vec::new());
    let mut serve = |annotation, served, approve: fn(&dyn RequestRules, &str) -> Approval| {
        let token = snapshot.resource.annotation(annotation);
        let shard = token.and_then(|token| snapshot.names.shard_of(requests::target(token)));
        let rules: &dyn RequestRules = match topology {
            Topology::Unsharded(roles) => roles,
            Topology::Sharded(shards) => {
                shard.and_then(|it| shards.roles.get(&it)).map_or(&shards.cluster, |roles| roles)
            }
        };
        advance(snapshot, rules, token, served, &|pod| approve(rules, pod), &mut commands)
    };
    let switchover = serve(SWITCHOVER, previous.switchover, |rules, pod| rules.approve_switchover(pod));
    let promote = serve(PROMOTE, previous.promote, |rules, pod| rules.approve_promotion(pod));
    (Requests { switchover, promote, restore: previous.restore }, commands)
}

/// Moves one request on. `token` is the annotation's value, and `served` is what the last status said.
fn advance(
    snapshot: &Snapshot,
    rules: &dyn RequestRules,
    token: Option<&str>,
    served: Option<RequestStatus>,
    approve: &dyn Fn(&str) -> Approval,
    commands: &mut Vec<PodCommand>,
) -> Option<RequestStatus> {
    let accepted = served.clone().filter(|served| served.outcome == RequestOutcome::Accepted);
    let Some(token) = token else {
        let withdrawn = |accepted| RequestStatus {
            outcome: RequestOutcome::Refused,
            message: "the annotation was removed".into(),
            ..accepted
        };
        return accepted.map(withdrawn).or(served);
    };
    let accepted = accepted.filter(|accepted| accepted.token == token);
    if accepted.is_none() && served.as_ref().is_some_and(|served| served.token == token) {
        return served;
    }

    let pod = requests::target(token);
    let current_epoch = rules.epoch(pod) as i64;
    let epoch = accepted.as_ref().map_or(current_epoch, |accepted| accepted.epoch);
    let answer = |outcome, message: String| Some(RequestStatus { token: token.into(), outcome, message, epoch });
    let refuse = |message| answer(RequestOutcome::Refused, message);
    if rules.primary_of_group(pod) == Some(pod) {
        return answer(RequestOutcome::Done, accepted.map_or(format!("{pod} is the primary already"), |it| it.message));
    }
    if epoch != current_epoch {
        return if rules.is_promoting(pod) {
            accepted
        } else {
            refuse("another pod became the primary meanwhile".into())
        };
    }
    if snapshot.pod(pod).is_none() {
        return refuse(format!("this cluster has no pod {pod:?}; the annotation's form is POD@TOKEN"));
    }
    match approve(pod) {
        // The message says what would be lost, so another message is another request.
        Ok((message, _)) if accepted.as_ref().is_some_and(|accepted| accepted.message != message) => {
            refuse(format!("the data of {pod} has changed since the request was accepted"))
        }
        Ok((_, command)) if accepted.is_some() => {
            commands.push(command);
            accepted
        }
        Ok((message, _)) => answer(RequestOutcome::Accepted, message),
        // In the middle of a handover there is no primary, as expected.
        Err(_) if accepted.is_some() && rules.primary_of_group(pod).is_none() && rules.may_take_over(pod) => accepted,
        Err(why) => refuse(why),
    }
}
