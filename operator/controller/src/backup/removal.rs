//! Removes a backup's files: by an agent of its cluster, which has the cloud identity, or else by a pod of its own.

use std::time::Duration;

use larder_api::{backup::Store, status::Phase};
use larder_protocol::{
    launch::env,
    transfer::{Part, Progress, Verb, Work},
};
use serde_json::{Value, json};

use super::{Backup, REPEAT, Standing, store};
use crate::{
    reconcile::{Pass, Problem},
    runtime::{Kind, Result},
    workload::template::{container_security, pod_security, variable},
};

pub const REMOVING: &str = "RemovingFiles";
const RETRY: Duration = Duration::from_secs(10);

enum Removal {
    UnderWay,
    Failing(String),
    Done,
}

impl Backup<'_> {
    /// `None` once no file is left.
    pub(super) async fn remove(&mut self) -> Result<Option<Standing>> {
        let Some(store) = self.status.store.clone() else { return Ok(None) };
        self.again = Some(if self.status.phase == Some(Phase::Terminating) { REPEAT } else { Duration::ZERO });
        let removal = if self.status.phase == Some(Phase::Terminating) {
            self.try_removal(&store).await?
        } else {
            Removal::UnderWay
        };
        let cause = match removal {
            Removal::Done => return Ok(None),
            Removal::UnderWay => Problem::new(REMOVING, format!("removing {}", store.url)),
            Removal::Failing(cause) => {
                self.again = Some(RETRY);
                let way_out = "set spec.whenDeleted to Retain to leave the files";
                Problem::new("FilesNotRemoved", format!("{way_out}; {} cannot be removed: {cause}", store.url))
            }
        };
        Ok(Some((Phase::Terminating, cause)))
    }

    async fn try_removal(&self, store: &Store) -> Result<Removal> {
        let part = (!self.status.shards.is_empty()).then_some(Part::All);
        let task = match store::task(self.pass, Verb::Remove, store, part).await? {
            Ok(task) => task,
            Err(fault) => return Ok(Removal::Failing(fault.message)),
        };
        // The pod that wrote the files goes first, since it does one task after the other.
        let helper = self.crew.as_ref().and_then(|crew| Some((crew, crew.any(self.status.pod_uid.as_deref())?)));
        let Some((crew, pod)) = helper else { return by_own_pod(self.pass, store, &task.work).await };
        let removal = match crew.progress(&pod.uid, &task.id) {
            Some(Progress::Done(_)) => return Ok(Removal::Done),
            Some(Progress::Failed(words)) => Removal::Failing(words.clone()),
            Some(Progress::Running) | None => Removal::UnderWay,
        };
        crew.assign(&pod.uid, task);
        Ok(removal)
    }
}

async fn by_own_pod(pass: &Pass, store: &Store, work: &Work) -> Result<Removal> {
    let name = format!("backup-removal-{}", pass.owner.short_uid());
    let Some(pod) = pass.child(Kind::Pod, &name).map(|pod| pod.value()) else {
        let child = pass.owner.child(Kind::Pod, &name, own_pod(pass, store, work));
        return match pass
            .context
            .api
            .because("no pod of its cluster runs")
            .create(Kind::Pod, &child.key, &child.body)
            .await
        {
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => Ok(Removal::Failing(error.to_string())),
            Err(error) if error.code() != Some(409) => Err(error),
            _ => Ok(Removal::UnderWay),
        };
    };
    let (status, container) = (&pod["status"], &pod["status"]["containerStatuses"][0]);
    let causes = [&container["lastState"]["terminated"], &container["state"]["waiting"], &status["conditions"][0]];
    Ok(match (status["phase"].as_str(), causes.iter().find_map(|it| it["message"].as_str())) {
        (Some("Succeeded"), _) => Removal::Done,
        // It was evicted.
        (Some("Failed"), _) => pass.remove(Kind::Pod, &name).await.map(|()| Removal::UnderWay)?,
        (_, Some(cause)) => Removal::Failing(format!("Pod {name}: {cause}")),
        (_, None) => Removal::UnderWay,
    })
}

fn own_pod(pass: &Pass, store: &Store, work: &Work) -> Value {
    // Kubernetes would expand `$(NAME)` in it, and reads `$$` as one dollar sign.
    let work = json!(work).to_string().replace('$', "$$");
    json!({"spec": {
        "restartPolicy": "OnFailure",
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": pod_security(pass.context.assigns_uids),
        "containers": [{
            "name": "remove",
            "image": pass.context.images.agent_image,
            "command": ["/larder-agent", "store"],
            "env": [variable(env::WORK, work)],
            "envFrom": Vec::from_iter(store.secret_name.iter().map(|name| json!({"secretRef": {"name": name}}))),
            "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "500m", "memory": "64Mi"}},
            "securityContext": container_security(),
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }],
    }})
}
