//! Tells each primary of the source, until the cut-over.

use std::time::Duration;

use larder_api::follow::{Follow, Origin};
use larder_protocol::{
    transfer::{Source, SourceLink, SourceTls},
    wire::Frame,
};
use serde_json::{Value, json};

use super::Intake;
use crate::{
    reconcile::{Pass, Problem, Problems, hash, secret_entry, secret_text},
    redis::{Redis, observe::Observed},
    runtime::{Kind, Result},
};

const UNAVAILABLE: &str = "SourceUnavailable";
const REPEAT: Duration = Duration::from_secs(1);
const MAX_BYTES: usize = 100 * 1024;

impl Redis {
    pub(super) async fn follow(
        &self,
        pass: &Pass,
        follow: Option<&Follow>,
        seen: &Observed,
        intake: &mut Intake,
        problems: &mut Problems,
    ) -> Option<()> {
        if seen.has_source_data() {
            intake.origin.get_or_insert(Origin::Following);
        }
        let Some(follow) = follow else {
            cut_over(seen, intake, problems);
            return Some(());
        };
        if seen.following.is_none()
            && !seen.workload.exists()
            && pass.status.runtime.is_none()
            && !seen.claims.is_empty()
        {
            let cause = "volumes of this name exist, and following would replace their data";
            problems.found.push(Problem::new("VolumesExist", format!("{cause}; delete them, or remove spec.follow")));
            return None;
        }
        intake.following = true;
        let source =
            problems.check(source(pass, follow).await).and_then(|it| it.map_err(|it| problems.found.push(it)).ok());
        let holder = seen.holder().and_then(|pod| Some((pod, seen.report(pod)?)));
        let Some((source, (pod, report))) = source.zip(holder) else { return Some(()) };
        let (address, known) = (format!("{}:{}", source.host, source.port), report.following.as_ref());
        let link = known.filter(|known| known.revision == source.revision).map(|known| &known.link);
        if link.is_none() {
            self.agents.send(
                &pass.owner.key,
                &pod.uid,
                Frame::Follow { epoch: seen.record.epoch, source: source.into() },
            );
            problems.look_again(REPEAT);
        }
        match link {
            Some(SourceLink::Up) => {}
            Some(SourceLink::Failed(words)) => {
                problems.found.push(Problem::new(UNAVAILABLE, format!("{} cannot follow {address}: {words}", pod.name)))
            }
            _ => intake.change = Some(Problem::new("CopyingSource", format!("{} is copying {address}", pod.name))),
        }
        Some(())
    }
}

fn cut_over(seen: &Observed, intake: &mut Intake, problems: &mut Problems) {
    let holder = seen.holder().and_then(|pod| seen.taken(pod).and(seen.report(pod)));
    match intake.origin {
        None if seen.following == Some(true) && seen.record.epoch > 0 => {
            intake.following = true;
            let message = "spec.follow was removed before the source was copied; create this resource anew";
            problems.found.push(Problem::new(UNAVAILABLE, message));
        }
        Some(Origin::Following) if seen.following == Some(false) && holder.is_some_and(|it| it.following.is_none()) => {
            intake.origin = Some(Origin::CutOver)
        }
        Some(Origin::Following) => intake.change = Some(Problem::new("CuttingOver", "taking the source's last writes")),
        _ => {}
    }
}

/// The inner error is a fault of a Secret.
async fn source(pass: &Pass, follow: &Follow) -> Result<std::result::Result<Source, Problem>> {
    let read = async |name: Option<&String>| match name {
        Some(name) => pass.context.api.get(Kind::Secret, &pass.owner.key.sibling(name)).await,
        None => Ok(Some(Value::Null)),
    };
    let (reference, tls_name) =
        (follow.password_secret_ref.as_ref(), follow.tls.as_ref().and_then(|it| it.secret_name.as_ref()));
    let (of_password, of_tls) = (read(reference.map(|it| &it.name)).await?, read(tls_name).await?);
    let fault = |fault: &str| Ok(Err(Problem::new(UNAVAILABLE, fault)));
    let password = reference.map(|reference| secret_entry(of_password.as_ref()?, &reference.key));
    let Some(password) = password.unwrap_or(Some(Vec::new())) else {
        return fault("the Secret in spec.follow.passwordSecretRef does not exist, or has nothing under that key");
    };
    let Some(tls) = &of_tls else { return fault("the Secret in spec.follow.tls.secretName does not exist") };
    let text = |key| secret_text(tls, key);
    let tls = follow
        .tls
        .as_ref()
        .map(|_| SourceTls { authorities: text("ca.crt"), identity: text("tls.crt").zip(text("tls.key")) });
    // From the Secrets' versions, so that no password can be guessed from it.
    let versions = [&of_password, &of_tls].map(|secret| secret.as_ref().map(|it| &it["metadata"]["resourceVersion"]));
    let (host, port, username) = (follow.host.clone(), follow.port as u16, follow.username.clone());
    let source = Source { revision: hash(&json!([follow, versions])), host, port, username, password, tls };
    if json!(source).to_string().len() > MAX_BYTES {
        return fault(&format!("the Secrets in spec.follow have more than {MAX_BYTES} bytes"));
    }
    Ok(Ok(source))
}
