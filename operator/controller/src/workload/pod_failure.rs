//! Reads from a pod's status why it cannot start. The message stays the same while the kubelet retries, so that the
//! cache's status does too.

use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, PodStatus};

use crate::kubernetes::Reason;

pub const IMAGE_PULL_FAILED: &str = "ImagePullFailed";

pub fn find(pod: &str, status: &PodStatus) -> Option<Reason> {
    let mut conditions = status.conditions.iter().flatten();
    if let Some(refusal) = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False") {
        let cause = refusal.message.as_deref().unwrap_or_default();
        return Some(Reason::new("Unschedulable", format!("{pod} cannot be scheduled: {cause}")));
    }
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    containers.find_map(|container| in_container(pod, container))
}

fn in_container(pod: &str, container: &ContainerStatus) -> Option<Reason> {
    let ContainerState { running, waiting, terminated } = container.state.clone().unwrap_or_default();
    let (name, waiting) = (&container.name, waiting.unwrap_or_default());
    let message = waiting.message.unwrap_or_default();
    match waiting.reason.as_deref().unwrap_or_default() {
        "ErrImagePull"
        | "ImagePullBackOff"
        | "InvalidImageName"
        | "ErrImageNeverPull"
        | "ImageInspectError"
        | "RegistryUnavailable" => {
            let cause = message.split_once("ErrImagePull: ").map_or(&*message, |(_, cause)| cause);
            Some(Reason::new(IMAGE_PULL_FAILED, format!("{pod} cannot pull {}: {cause}", container.image)))
        }
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
            Some(Reason::new("ContainerCannotStart", format!("container {name} of {pod} cannot start: {message}")))
        }
        _ if running.is_some() || container.restart_count == 0 => None,
        _ => {
            let exit = terminated.or(container.last_state.clone().and_then(|state| state.terminated))?;
            let cause = format!("{}, exit code {}", exit.reason.unwrap_or_default(), exit.exit_code);
            let log = last_lines(&exit.message.unwrap_or_default());
            let message = format!("container {name} of {pod} keeps crashing ({cause}): {log}");
            (exit.exit_code != 0).then(|| Reason::new("ContainerCrashing", message))
        }
    }
}

/// The last five lines of a container's log that are not JSON. The agent's final line is plain text, and repeats the
/// engine's error.
fn last_lines(log: &str) -> String {
    // By the end of the line, since the kubelet may have cut off the start of the first.
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty() && !line.ends_with('}')).collect();
    lines[lines.len().saturating_sub(5)..].join(" | ")
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ContainerStateWaiting;

    use super::*;

    fn waiting(reason: &str, message: &str) -> Option<Reason> {
        let waiting = Some(ContainerStateWaiting { reason: Some(reason.into()), message: Some(message.into()) });
        let state = Some(ContainerState { waiting, ..ContainerState::default() });
        in_container("p", &ContainerStatus { image: "x:1".into(), state, ..ContainerStatus::default() })
    }

    #[test]
    fn a_failed_pull_reads_the_same_while_the_kubelet_backs_off() {
        let failed = waiting("ErrImagePull", "not found");
        assert_eq!(failed, Some(Reason::new(IMAGE_PULL_FAILED, "p cannot pull x:1: not found")));
        assert_eq!(waiting("ImagePullBackOff", "Back-off pulling image \"x:1\": ErrImagePull: not found"), failed);
        assert_eq!(waiting("ImageInspectError", "not found"), failed);
        assert_eq!(waiting("PodInitializing", ""), None);
    }
}
