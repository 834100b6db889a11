//! The operator's flags. Each has a variable, since OLM can set variables but no arguments.

use std::{num::NonZeroUsize, path::PathBuf};

use larder_api::{status::Runtime, webhook};
use larder_telemetry::LogArgs;
use serde_json::Value;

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

    /// This replica's UID, for `pod_uid` in its log
    #[arg(long, env = "LARDER_POD_UID", default_value = "", hide_default_value = true)]
    pub pod_uid: String,

    /// A word such as production, for `env` in the logs of the operator and its agents
    #[arg(long, env = "LARDER_ENVIRONMENT", default_value = "", hide_default_value = true)]
    pub environment: String,

    /// This Kubernetes cluster's name, for `cluster_id` in those logs
    #[arg(long, env = "LARDER_CLUSTER_ID", default_value = "", hide_default_value = true)]
    pub cluster_id: String,

    /// The port for /healthz, /readyz and /metrics
    #[arg(long, env = "LARDER_HTTP_PORT", default_value_t = 8080)]
    pub http_port: u16,

    /// How many resources of each kind are reconciled at once. Work that is neither a changed spec nor a failover
    /// begins on a quarter as many, or on two
    #[arg(long, env = "LARDER_CONCURRENCY", default_value = "16")]
    pub concurrency: NonZeroUsize,

    /// The OperatorCondition through which OLM is told when not to upgrade; OLM sets this
    #[arg(long, env = "OPERATOR_CONDITION_NAME")]
    pub operator_condition: Option<String>,

    /// Only check that an installed operator works, and exit
    #[arg(long, env = "LARDER_SELF_TEST")]
    pub self_test: bool,

    #[command(flatten)]
    pub images: Images,

    #[command(flatten)]
    pub webhooks: Webhooks,

    #[command(flatten)]
    pub log: LogArgs,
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

#[derive(Clone, Debug, clap::Args)]
pub struct Images {
    /// The image that cache pods copy the agent from: the operator's own. By default, RELATED_IMAGE_AGENT
    #[arg(long, env = "LARDER_AGENT_IMAGE", default_value = "", hide_default_value = true)]
    pub agent_image: String,

    /// The repository of Valkey's images; the tag is the version
    #[arg(long, env = "LARDER_VALKEY_REPOSITORY", default_value = "valkey/valkey")]
    valkey_repository: String,
    /// The version for a new Valkey that names none
    #[arg(long, env = "LARDER_VALKEY_VERSION", default_value = "9.1")]
    valkey_version: String,

    /// The repository of Redis's images
    #[arg(long, env = "LARDER_REDIS_REPOSITORY", default_value = "redis")]
    redis_repository: String,
    /// The version for a new Redis that names none
    #[arg(long, env = "LARDER_REDIS_VERSION", default_value = "8.8")]
    redis_version: String,

    /// The repository of Memcached's images
    #[arg(long, env = "LARDER_MEMCACHED_REPOSITORY", default_value = "memcached")]
    memcached_repository: String,
    /// The version for a new Memcached that names none
    #[arg(long, env = "LARDER_MEMCACHED_VERSION", default_value = "1.6")]
    memcached_version: String,

    /// Exact images for single versions, as ENGINE:VERSION=IMAGE, separated by commas
    #[arg(long, env = "LARDER_ENGINE_IMAGES", value_delimiter = ',', value_parser = parse_pin)]
    engine_images: Vec<(String, String)>,
}

impl Images {
    /// Takes what no flag has set from `RELATED_IMAGE_AGENT`, and from variables such as `RELATED_IMAGE_VALKEY_9_1`.
    pub fn add_related(&mut self, variables: impl Iterator<Item = (String, String)>) {
        for (name, image) in variables {
            match name.strip_prefix("RELATED_IMAGE_") {
                Some("AGENT") if self.agent_image.is_empty() => self.agent_image = image,
                Some(name) => {
                    let name = name.to_lowercase().replacen('_', ":", 1).replace('_', ".");
                    self.engine_images.extend(parse_pin(&format!("{name}={image}")));
                }
                None => {}
            }
        }
    }

    fn engine(&self, engine: &str) -> (&str, &str) {
        match engine {
            "valkey" => (&self.valkey_repository, &self.valkey_version),
            "redis" => (&self.redis_repository, &self.redis_version),
            _ => (&self.memcached_repository, &self.memcached_version),
        }
    }

    pub fn default_version(&self, engine: &str) -> &str {
        self.engine(engine).1
    }

    pub fn default_version_for(&self, resource: &Value) -> &str {
        self.default_version(engine_of(resource))
    }

    /// Whether a restart would give this resource the images that it has.
    pub fn are_in(&self, runtime: &Runtime, resource: &Value) -> bool {
        let engine_image = runtime.version.as_ref().map(|version| self.engine_image(engine_of(resource), version));
        runtime.agent_image == self.agent_image && engine_image.is_none_or(|image| image == runtime.engine_image)
    }

    pub fn engine_image(&self, engine: &str, version: &str) -> String {
        let pinned = self.engine_images.iter().find(|(name, _)| *name == format!("{engine}:{version}"));
        pinned.map_or_else(|| format!("{}:{version}", self.engine(engine).0), |(_, image)| image.clone())
    }
}

fn engine_of(resource: &Value) -> &str {
    resource["spec"]["engine"].as_str().unwrap_or("memcached")
}

fn parse_pin(text: &str) -> Result<(String, String), &'static str> {
    let is_engine = |name: &str| matches!(name.split_once(':'), Some(("valkey" | "redis" | "memcached", _)));
    let pin = text.split_once('=').filter(|(name, image)| is_engine(name) && !image.is_empty());
    pin.map(|(name, image)| (name.into(), image.into()))
        .ok_or("expected ENGINE:VERSION=IMAGE, as in valkey:9.1=example/valkey:9.1.0")
}

#[cfg(test)]
pub mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;

    pub fn images(flags: &[&str]) -> Images {
        Args::parse_from(["larder-operator"].iter().chain(flags)).images
    }

    #[test]
    fn every_flag_has_a_variable() {
        let command = Args::command();
        let without: Vec<_> = command.get_arguments().filter(|flag| flag.get_env().is_none()).collect();
        assert!(without.is_empty(), "{without:?}");
    }

    #[test]
    fn a_pinned_image_wins_over_the_repository() {
        let images = images(&["--agent-image=a", "--engine-images=redis:7.4=mirror/redis@sha256:00"]);
        assert_eq!(images.engine_image("redis", "7.4"), "mirror/redis@sha256:00");
        assert_eq!(images.engine_image("redis", "7.2"), "redis:7.2");
        assert!(parse_pin("postgres:1=x").is_err());
    }

    #[test]
    fn related_images_fill_in_what_no_flag_has_set() {
        let mut images = images(&["--engine-images=redis:7.4=mine"]);
        let related = [("AGENT", "a"), ("REDIS_7_4", "b"), ("VALKEY_9_1", "c"), ("OTHER", "d")];
        images.add_related(related.into_iter().map(|(name, image)| (format!("RELATED_IMAGE_{name}"), image.into())));
        let chosen = [images.engine_image("redis", "7.4"), images.engine_image("valkey", "9.1"), images.agent_image];
        assert_eq!(chosen, ["mine", "c", "a"]);
    }
}
