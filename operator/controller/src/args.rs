//! The operator's flags. Each has an environment variable too, since OLM can set variables but not arguments.

use std::{
    num::{NonZeroU64, NonZeroUsize},
    path::PathBuf,
};

use larder_api::webhook;
use larder_telemetry::LogArgs;

use crate::images::Images;

#[derive(Clone, Debug, clap::Parser)]
#[command(version, about)]
pub struct Args {
    /// The namespaces to serve, separated by commas; all, if none is given
    #[arg(long, env = "LARDER_NAMESPACES", value_delimiter = ',')]
    pub namespaces: Vec<String>,

    /// The namespace of the leader's Lease and of the webhooks' Service and Secret; by default, the operator's own
    #[arg(long, env = "LARDER_LEADER_NAMESPACE")]
    pub leader_namespace: Option<String>,

    /// This replica's name in the leader's Lease and in Events
    #[arg(long, env = "LARDER_POD_NAME", default_value = "larder")]
    pub pod_name: String,

    /// This replica's UID, for its log and the leader's Lease. No two running processes may have the same
    #[arg(long, env = "LARDER_POD_UID", default_value = "", hide_default_value = true)]
    pub pod_uid: String,

    /// The `env` field in the logs of the operator and its agents, such as production
    #[arg(long, env = "LARDER_ENVIRONMENT", default_value = "", hide_default_value = true)]
    pub environment: String,

    /// The `cluster_id` field in the logs of the operator and its agents: this Kubernetes cluster's name
    #[arg(long, env = "LARDER_CLUSTER_ID", default_value = "", hide_default_value = true)]
    pub cluster_id: String,

    /// The port for /healthz, /readyz and /metrics
    #[arg(long, env = "LARDER_HTTP_PORT", default_value_t = 8080)]
    pub http_port: u16,

    /// The number of workers for each kind of resource. Routine reconciles use a quarter of them, and at least two;
    /// the rest are kept free for failovers and edited specs
    #[arg(long, env = "LARDER_CONCURRENCY", default_value = "16")]
    pub concurrency: NonZeroUsize,

    /// The container's memory limit in bytes. The operator warns before it gets there
    #[arg(long, env = "LARDER_MEMORY_LIMIT")]
    pub memory_limit: Option<NonZeroU64>,

    /// The OperatorCondition through which OLM is told when not to upgrade; OLM sets this
    #[arg(long, env = "OPERATOR_CONDITION_NAME")]
    pub operator_condition: Option<String>,

    /// Only check that an installed operator works, and exit
    #[arg(long, env = "LARDER_SELF_TEST")]
    pub self_test: bool,

    #[command(flatten)]
    pub canary: Canary,

    #[command(flatten)]
    pub images: Images,

    #[command(flatten)]
    pub webhooks: Webhooks,

    #[command(flatten)]
    pub log: LogArgs,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Canary {
    /// Serve only the namespaces that the current operator lends to a canary
    #[arg(long = "canary", id = "is_canary", env = "LARDER_CANARY")]
    pub enabled: bool,

    /// With --canary, how long the caches must stay healthy
    #[arg(long = "canary-soak-seconds", env = "LARDER_CANARY_SOAK_SECONDS", default_value_t = 900)]
    pub soak_seconds: u64,

    /// With --canary, how many reconciles may fail
    #[arg(long = "canary-tolerated-errors", env = "LARDER_CANARY_TOLERATED_ERRORS", default_value_t = 0)]
    pub tolerated_errors: u64,
}

#[derive(Clone, Debug, clap::Args)]
pub struct Webhooks {
    /// Where the webhooks' certificate comes from
    #[arg(long, env = "LARDER_WEBHOOK_CERTIFICATES", value_enum, default_value = "own")]
    pub webhook_certificates: Certificates,

    /// The folder with a mounted tls.crt and tls.key
    #[arg(long, env = "LARDER_WEBHOOK_CERTIFICATE_DIR", default_value = webhook::CERTIFICATE_DIR)]
    pub webhook_certificate_dir: PathBuf,

    /// How long the operator's own certificate lasts. It is replaced after two thirds of that
    #[arg(long, env = "LARDER_WEBHOOK_CERTIFICATE_SECONDS", default_value_t = 365 * 86_400,
          value_parser = clap::value_parser!(u32).range(60..))]
    pub webhook_certificate_seconds: u32,

    /// The port for the webhooks
    #[arg(long, env = "LARDER_WEBHOOK_PORT", default_value_t = webhook::PORT)]
    pub webhook_port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Certificates {
    /// The operator issues it, renews it, and tells the API server its CA
    Own,
    /// It is in files, as cert-manager and OLM provide it
    Mounted,
    /// There are no webhooks
    Off,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_flag_has_a_variable() {
        let command = Args::command();
        let without: Vec<_> = command.get_arguments().filter(|flag| flag.get_env().is_none()).collect();
        assert!(without.is_empty(), "{without:?}");
    }
}
