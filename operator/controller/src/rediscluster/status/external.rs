//! Whether clients from outside the Kubernetes cluster can use the cache.

use larder_protocol::{external::Address, launch::external_service, wire::VERSION};

use crate::{kubernetes::Reason, rediscluster::snapshot::Snapshot};

/// The reason for the condition `ExternalAccess`, as `Ok` if that is true. `None` if the spec does not ask for it.
pub fn describe(snapshot: &Snapshot) -> Option<Result<Reason, Reason>> {
    let spec = snapshot.spec.valid.as_ref().filter(|spec| spec.external.is_some())?;
    Some(
        entry_address(snapshot, spec.announces_pods())
            .map(|it| Reason::new("Reachable", format!("outside clients connect to {it}"))),
    )
}

fn entry_address(snapshot: &Snapshot, announces_pods: bool) -> Result<&Address, Reason> {
    if let Some((pod, _)) = snapshot.reports().find(|(_, report)| report.version < VERSION) {
        let remedy = format!("run `kubectl larder restart {}`", snapshot.resource.name());
        return Err(Reason::new(
            "OlderAgent",
            format!("the agent of {} serves no outside clients; {remedy}", pod.name),
        ));
    }
    let applying =
        |what: &str| Reason::new("ApplyingSettings", format!("{what} not yet opened the port for outside clients"));
    let (settings, external) =
        snapshot.settings().zip(snapshot.external_settings()).ok_or_else(|| applying("the pods have"))?;
    let pending = |service| Reason::new("AddressPending", format!("Service {service} has no outside address yet"));
    let entry = external.entry.as_ref().ok_or_else(|| pending(external_service(snapshot.names.base())))?;
    if let Some(pod) = settings.pods.iter().find(|pod| announces_pods && !external.pods.contains_key(*pod)) {
        return Err(pending(snapshot.external_service_of(pod)));
    }
    let served = snapshot.system_secret.as_ref().and_then(|secret| secret.certificate.as_ref()?.server.leaf());
    let mut hosts =
        [entry].into_iter().chain(settings.pods.iter().filter_map(|pod| external.pods.get(pod))).map(|it| &it.host);
    if let Some(host) = served.and_then(|leaf| hosts.find(|host| !leaf.covers(host))) {
        let message = format!("the certificate in spec.tls.secretName does not cover {host}; add that name to it");
        return Err(Reason::new("NameNotCovered", message));
    }
    let is_open = settings.tls.is_some() || external.plaintext;
    match snapshot
        .reports()
        .find(|(pod, _)| !is_open || snapshot.applied_config(pod).is_none_or(|it| it.refused_tls.is_some()))
    {
        Some((pod, _)) => Err(applying(&format!("{} has", pod.name))),
        None if snapshot.reports().next().is_none() => Err(applying("the pods have")),
        None => Ok(entry),
    }
}
