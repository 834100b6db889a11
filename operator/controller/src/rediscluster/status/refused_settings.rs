//! Finds a setting, a user or a certificate that an engine has refused.

use larder_api::auth::DEFAULT_USER;

use crate::{kubernetes::Reason, rediscluster::snapshot::Snapshot};

pub fn find(snapshot: &Snapshot) -> Option<Reason> {
    let revision = &snapshot.recorded.runtime.as_ref()?.revision;
    // An engine that is about to be replaced may not know a setting that its successor does.
    let updated = || snapshot.pods().filter(|pod| pod.revision == *revision);
    let refusal = |code, pod: &str, field: &str, error: &str| {
        Reason::new(code, format!("the engine of {pod} refuses spec.{field}: {error}"))
    };
    let entry = |code, pod: &str, field, (name, error): (&String, &String)| {
        refusal(code, pod, &format!("{field}[{name}]"), error)
    };

    let tls = snapshot.pods().find_map(|pod| {
        Some(refusal("TlsRefused", &pod.name, "tls", snapshot.applied_config(pod)?.refused_tls.as_ref()?))
    });
    let at_start = updated().find_map(|pod| {
        Some(entry(
            "SettingRefused",
            &pod.name,
            "config",
            snapshot.report(pod)?.applied.refused_at_start.first_key_value()?,
        ))
    });
    let live = updated().find_map(|pod| {
        Some(entry(
            "SettingRefused",
            &pod.name,
            "config",
            snapshot.applied_config(pod)?.refused_settings.first_key_value()?,
        ))
    });
    let user = updated().find_map(|pod| {
        Some(match snapshot.applied_config(pod)?.refused_users.first_key_value()? {
            (name, error) if name == DEFAULT_USER => refusal("UserRefused", &pod.name, "auth.rules", error),
            user => entry("UserRefused", &pod.name, "users", user),
        })
    });
    tls.or(at_start).or(live).or(user)
}
