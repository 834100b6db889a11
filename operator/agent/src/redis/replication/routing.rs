//! Points a Service that takes writes at this pod when it is the primary and no operator has done so.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
};
use larder_protocol::record::{AGENT_MANAGER, POD_NAME_LABEL, ROUTED_EPOCH};
use larder_telemetry::event;
use tokio::{
    task::AbortHandle,
    time::{sleep, timeout},
};
use tracing::{Instrument, Span};

/// A running operator has usually routed by then.
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LAST_DELAY: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Router {
    route: Route,
    /// The epoch that is being routed.
    task: Option<(u64, AbortHandle)>,
}

#[derive(Clone)]
struct Route {
    api: Api<Service>,
    service: String,
    pod: String,
}

impl Router {
    pub fn new(client: Client, service: String, pod: String) -> Self {
        Self { route: Route { api: Api::default_namespaced(client), service, pod }, task: None }
    }

    /// Takes the epoch in which this pod is the primary, if it is.
    pub fn update(&mut self, epoch: Option<u64>, span: impl FnOnce() -> Span) {
        self.task.take_if(|(routed, _)| Some(*routed) != epoch).inspect(|(_, task)| task.abort());
        if let (None, Some(epoch)) = (&self.task, epoch) {
            self.task = Some((epoch, tokio::spawn(self.route.clone().run(epoch).instrument(span())).abort_handle()));
        }
    }
}

impl Route {
    async fn run(self, epoch: u64) {
        let mut delay = FIRST_DELAY;
        loop {
            sleep(delay).await;
            match timeout(TIMEOUT, self.attempt(epoch)).await {
                Ok(Ok(())) => return,
                // The operator grants the right only where an admission policy can limit it.
                Ok(Err(kube::Error::Api(status))) if status.code == 403 => {
                    return tracing::debug!(error = status.message, "this pod may not route the write Service");
                }
                Ok(Err(error)) => tracing::debug!(%error, "cannot route the write Service"),
                Err(_) => {}
            }
            delay = (delay * 2).min(LAST_DELAY);
        }
    }

    async fn attempt(&self, epoch: u64) -> kube::Result<()> {
        let service = self.api.get_metadata(&self.service).await?;
        // The first route is the operator's, since it sets the rest of the selector.
        let routed = service.annotations().get(ROUTED_EPOCH).and_then(|text| text.parse::<u64>().ok());
        if routed.is_none_or(|routed| routed >= epoch) {
            return Ok(());
        }
        // With the version, a slow pod cannot undo a later route.
        let metadata = ObjectMeta {
            resource_version: service.resource_version(),
            annotations: Some([(ROUTED_EPOCH.into(), epoch.to_string())].into()),
            ..ObjectMeta::default()
        };
        let selector = Some([(POD_NAME_LABEL.into(), self.pod.clone())].into());
        let patch = Service { metadata, spec: Some(ServiceSpec { selector, ..ServiceSpec::default() }), status: None };
        let params = PatchParams { field_manager: Some(AGENT_MANAGER.into()), ..PatchParams::default() };
        self.api.patch_metadata(&self.service, &params, &Patch::Merge(patch)).await?;
        tracing::info!(event = event::ROUTING, primary = self.pod, epoch, "routed writes to {}", self.pod);
        Ok(())
    }
}
