//! Why pods do not start. The words stay the same from one retry to the next, so that status does too.

use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::ListParams;
use serde_json::Value;

use super::{Workload, pod::items};
use crate::{
    reconcile::{Pass, Problem, Problems},
    runtime::{Kind, Result},
};

pub(super) const IMAGE: &str = "ImagePullFailed";

/// Some causes show only in Events, which are not watched.
const LOOK_AGAIN: Duration = Duration::from_secs(5);
/// A pod that has not started by now may be waiting for a volume.
const SLOW_START: SignedDuration = SignedDuration::from_secs(10);

/// The cause that a pod's own status gives.
pub(super) fn in_status(pod: &str, status: &Value) -> Option<Problem> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    if let Some(refusal) =
        items(&status["conditions"]).find(|it| it["type"] == "PodScheduled" && it["status"] == "False")
    {
        return Some(Problem::new("Unschedulable", format!("{pod} has no node: {}", text(&refusal["message"]))));
    }
    items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"])).find_map(|container| {
        let (name, state) = (text(&container["name"]), &container["state"]);
        let message = text(&state["waiting"]["message"]);
        match text(&state["waiting"]["reason"]).as_str() {
            "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" => {
                let cause = message.split_once("ErrImagePull: ").map_or(&*message, |(_, cause)| cause);
                Some(Problem::new(IMAGE, format!("{pod} cannot pull {}: {cause}", text(&container["image"]))))
            }
            "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
                Some(Problem::new("ContainerCannotStart", format!("container {name} of {pod} cannot start: {message}")))
            }
            _ if state["running"].is_object() || container["restartCount"] == 0 => None,
            _ => {
                let end = [&state["terminated"], &container["lastState"]["terminated"]]
                    .into_iter()
                    .find(|end| end.is_object())?;
                let cause = format!("{}, exit code {}", text(&end["reason"]), end["exitCode"]);
                let message =
                    format!("container {name} of {pod} keeps ending ({cause}): {}", last_words(&text(&end["message"])));
                (end["exitCode"] != 0).then(|| Problem::new("ContainerCrashing", message))
            }
        }
    })
}

/// The end of a container's log, less the JSON lines, of which the kubelet may have cut the first. The agent's own
/// last line repeats the engine's.
fn last_words(log: &str) -> String {
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty() && !line.ends_with('}')).collect();
    lines[lines.len().saturating_sub(5)..].join(" | ")
}

impl Workload {
    /// Adds the first reason why a pod that should run does not.
    pub async fn diagnose(&self, pass: &Pass, problems: &mut Problems) {
        let is_slow = |pod: &&super::Pod| pod.host.is_some() && !pod.running && !pod.terminating;
        let mut found = self.pods.iter().find_map(|pod| pod.trouble.clone());
        if let Some(pod) = self.pods.iter().find(is_slow).filter(|_| found.is_none()) {
            problems.look_again(LOOK_AGAIN);
            if pod.created.is_some_and(|created| Timestamp::now().duration_since(created) > SLOW_START) {
                let warning = problems.check(last_warning(pass, &pod.uid).await).flatten();
                found = warning
                    .map(|warning| Problem::new("PodCannotStart", format!("{} cannot start: {warning}", pod.name)));
            }
        }
        let is_short = (0..self.size()).any(|ordinal| self.pod(ordinal).is_none());
        // A list of Events reads all of the namespace's, and there is none before its controller has written status.
        let was_tried = |set: &Value| set["status"]["observedGeneration"] == set["metadata"]["generation"];
        if let Some((set, _)) = self.set.as_ref().filter(|(_, set)| found.is_none() && is_short && was_tried(set)) {
            problems.look_again(LOOK_AGAIN);
            let warning = problems.check(last_warning(pass, &set.uid).await).flatten();
            // While volumes are being added, the controller complains of the pods that are yet to be replaced.
            let refusal = warning.filter(|warning| warning.to_lowercase().starts_with("create "));
            found = refusal.map(|warning| Problem::new("PodCreationFailed", warning));
        }
        problems.found.extend(found);
    }
}

/// The message of an object's newest Event, if that is a warning.
async fn last_warning(pass: &Pass, uid: &str) -> Result<Option<String>> {
    let about = ListParams::default().fields(&format!("involvedObject.uid={uid}"));
    let events = pass.context.api.list(Kind::Event, &pass.owner.key, &about).await?;
    let order =
        |event: &&Value| event["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse::<u128>().ok());
    // A failed probe means that the pod has started, and that its status is behind.
    let newest = events.iter().max_by_key(order).filter(|it| it["type"] == "Warning" && it["reason"] != "Unhealthy");
    Ok(newest.and_then(|event| event["message"].as_str()).map(String::from))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn waiting(reason: &str, message: &str) -> Option<Problem> {
        let state = json!({"waiting": {"reason": reason, "message": message}});
        in_status(
            "p",
            &json!({"containerStatuses": [{"name": "cache", "image": "x:1", "restartCount": 0, "state": state}]}),
        )
    }

    #[test]
    fn a_failed_pull_reads_the_same_while_the_kubelet_backs_off() {
        let failed = waiting("ErrImagePull", "not found");
        assert_eq!(failed, Some(Problem::new(IMAGE, "p cannot pull x:1: not found")));
        assert_eq!(waiting("ImagePullBackOff", "Back-off pulling image \"x:1\": ErrImagePull: not found"), failed);
        assert_eq!(waiting("PodInitializing", ""), None);
    }
}
