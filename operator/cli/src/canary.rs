//! `kubectl larder canary`. The operators hand the namespaces over and judge the trial by themselves. These commands only
//! start the canary, read the verdict and end it.

use std::{
    ffi::OsString,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::{apps::v1::Deployment, coordination::v1::Lease};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use larder_api::canary::{CanaryRecord, LABEL, NAME, TrialPhase};
use serde_json::json;

use crate::{
    connection::{ApiConnection, collection},
    helm::Release,
    kube_flags::{KubeFlags, parse_duration},
    output::{OutputArgs, print_json, print_line},
    trace::logs::OperatorNamespace,
};

/// The annotation by which Helm names an object's release.
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct CanaryArgs {
    #[command(subcommand)]
    action: CanaryCommand,
    #[command(flatten)]
    operator: OperatorNamespace,
    /// How long to wait for the canary to take its namespaces, or to give them back
    #[arg(long, global = true, default_value_t = 300, value_name = "SECONDS")]
    timeout_seconds: u64,
}

#[derive(clap::Subcommand)]
enum CanaryCommand {
    /// Run a new chart's operator in the namespaces that are labelled cache.larder.dev/canary=true
    Start {
        /// How long their caches must stay Ready
        #[arg(long, default_value = "15m", value_parser = parse_duration)]
        soak: Duration,
        /// How many reconciles may fail
        #[arg(long, default_value_t = 0)]
        tolerated_errors: u64,
        /// The new chart and Helm's flags for it, after --
        #[arg(last = true, required = true)]
        chart: Vec<OsString>,
    },
    /// Show the canary's namespaces and verdict. Fails if the canary has failed
    Status {
        /// Wait until it has passed or failed
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Upgrade the operator to a canary that has passed
    Promote {
        /// The chart and the flags that the canary was started with, after --
        #[arg(last = true, required = true)]
        chart: Vec<OsString>,
    },
    /// Give the canary's namespaces back to the current operator
    Abort,
}

pub struct Canary {
    /// Its namespace is the operator's.
    pub connection: ApiConnection,
    pub timeout: Duration,
}

pub async fn run(args: CanaryArgs, flags: &KubeFlags) -> Result<()> {
    let connection = flags.connect().await?;
    let namespace = args.operator.pods(&connection).await?[0].namespace().unwrap_or_default();
    let helm_flags = vec![format!("--namespace={namespace}").into()];
    let canary = Canary {
        connection: ApiConnection { namespace, ..connection },
        timeout: Duration::from_secs(args.timeout_seconds),
    };
    let release = async |chart| {
        let name = canary.deployment("larder").await?.annotations().get(RELEASE_NAME).cloned();
        let (name, flags) = (
            name.context("a canary needs an operator that Helm has installed")?,
            [flags.for_helm()?, helm_flags].concat(),
        );
        anyhow::Ok(Release { name, flags, chart, values: json!({}) })
    };
    match args.action {
        CanaryCommand::Start { soak, tolerated_errors, chart } => {
            let before = canary.record().await?;
            ensure!(
                before.lent().is_empty(),
                "{} is being tried; promote or abort that canary first",
                before.trial.image
            );
            canary.start(&release(chart).await?, soak, tolerated_errors).await.map(print_line)
        }
        CanaryCommand::Status { wait, output } => canary.status(wait, output).await,
        CanaryCommand::Promote { chart } => {
            let (trial, release) = (canary.record().await?.trial, release(chart).await?);
            ensure!(
                trial.phase == TrialPhase::Passed,
                "the canary has not passed: {:?}: {}",
                trial.phase,
                trial.message
            );
            release.ensure_image(&trial.image).await?;
            release.upgrade(&["--wait"]).await?;
            print_line(format!("the operator runs {}", trial.image));
            Ok(())
        }
        CanaryCommand::Abort => canary.abort().await,
    }
}

impl Canary {
    fn leases(&self) -> String {
        collection("coordination.k8s.io/v1", Some(&self.connection.namespace), "leases")
    }

    async fn read(&self) -> Result<(Lease, CanaryRecord)> {
        let lease: Lease = self.connection.find(&self.leases(), NAME).await?.unwrap_or_default();
        Ok((lease.clone(), CanaryRecord::in_lease(&lease)))
    }

    async fn deployment(&self, name: &str) -> Result<Deployment> {
        self.connection.get(&collection("apps/v1", Some(&self.connection.namespace), "deployments"), name).await
    }

    pub async fn record(&self) -> Result<CanaryRecord> {
        Ok(self.read().await?.1)
    }

    /// Returns once the canary serves, with a line that says so.
    pub async fn start(&self, release: &Release, soak: Duration, tolerated_errors: u64) -> Result<String> {
        release.start_canary(&image_of(&self.deployment("larder").await?), soak.as_secs(), tolerated_errors).await?;
        // The same image may have failed before, and gets a new trial.
        self.connection.delete(&self.leases(), NAME).await?;
        let (image, started) = (image_of(&self.deployment(NAME).await?), Instant::now());
        loop {
            let CanaryRecord { holder, serving, trial, .. } = self.record().await?;
            let cause = match holder.filter(|_| trial.image == image) {
                _ if trial.image == image && trial.phase == TrialPhase::Failed => {
                    bail!("the canary has failed: {}", trial.message)
                }
                None => format!("the Deployment {NAME} has no running canary"),
                Some(_) if trial.message.is_empty() => {
                    "the current operator does not answer, and may be too old for a canary".into()
                }
                Some(_) if serving.is_empty() => format!("no namespace has the label {LABEL}=true"),
                Some(_) => return Ok(format!("{image} serves {}", Vec::from_iter(serving).join(", "))),
            };
            ensure!(started.elapsed() < self.timeout, "{cause}; the current operator serves all namespaces meanwhile");
            tokio::time::sleep(POLL).await;
        }
    }

    async fn status(&self, wait: bool, output: OutputArgs) -> Result<()> {
        let mut last = None;
        loop {
            let CanaryRecord { holder, serving, trial, .. } = self.record().await?;
            ensure!(!trial.image.is_empty(), "no canary has run");
            let (phase, namespaces) = (trial.phase, Vec::from_iter(serving));
            let state = json!({"image": trial.image, "running": holder.is_some(), "phase": phase, "message": trial.message, "namespaces": namespaces});
            if last.replace(state.clone()).as_ref() != Some(&state) {
                let place = if namespaces.is_empty() { "no namespace".into() } else { namespaces.join(", ") };
                match output.is_json() {
                    true => _ = print_json(&state),
                    false => print_line(format!("{} serves {place}: {phase:?}: {}", trial.image, trial.message)),
                }
            }
            ensure!(phase != TrialPhase::Failed, "the canary has failed");
            if !wait || phase == TrialPhase::Passed {
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn abort(&self) -> Result<()> {
        let started = Instant::now();
        loop {
            let (mut lease, mut record) = self.read().await?;
            ensure!(!record.trial.image.is_empty(), "no canary has run");
            if record.trial.phase == TrialPhase::Failed && record.lent().is_empty() {
                print_line("the current operator serves all namespaces");
                return Ok(());
            }
            record.trial.fail("a user has aborted it");
            record.put_into(&mut lease);
            // The patch has the resource version, so it fails if an operator has written meanwhile.
            let written =
                self.connection.patch(&self.leases(), NAME, &PatchParams::default(), Patch::Merge(lease)).await;
            if started.elapsed() > self.timeout {
                return written.and(Err(anyhow::anyhow!(
                    "the canary still has its namespaces; is the current operator running?"
                )));
            }
            tokio::time::sleep(POLL / 3).await;
        }
    }
}

fn image_of(deployment: &Deployment) -> String {
    let pod = deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
    pod.and_then(|pod| pod.containers.first()?.image.clone()).unwrap_or_default()
}
