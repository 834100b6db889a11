//! kubectl's flags for choosing a Kubernetes cluster and a user.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::jiff::SignedDuration;
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::connection::{ApiConnection, DEFAULT_TIMEOUT};

/// `status` and `report` go on without a pod's metrics, so an unreachable pod should not delay them for long.
const METRICS_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Connection options, as in kubectl")]
pub struct KubeFlags {
    /// The namespace of the cache [default: the context's namespace]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, global = true)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true)]
    cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true)]
    user: Option<String>,
    /// The URL of the API server
    #[arg(short, long, global = true)]
    server: Option<String>,
    /// A bearer token to use instead of the kubeconfig's credentials
    #[arg(long, global = true)]
    token: Option<String>,
    /// A user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
    /// A group to impersonate. Repeat the flag for several groups
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// Do not check the API server's certificate
    #[arg(long, global = true)]
    insecure_skip_tls_verify: bool,
    /// How long to wait for each request, or 0 for no limit [default: 20s]
    #[arg(long, global = true, value_parser = parse_duration, value_name = "DURATION")]
    request_timeout: Option<Duration>,
}

/// Parses a duration such as `90s` or `1h30m`. A bare number means seconds.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let parsed = text.parse::<u32>().map(|seconds| SignedDuration::from_secs(seconds.into())).or_else(|_| text.parse());
    parsed.ok().and_then(|it| it.try_into().ok()).context("expected a duration such as 90s, 10m or 2h")
}

impl KubeFlags {
    /// Whether any flag other than `--kubeconfig` and `--request-timeout` is given.
    pub fn overrides_context(&self) -> bool {
        self.namespace.is_some() || self.for_kubectl().len() > self.kubeconfig.iter().len()
    }

    /// For another context of the same file. No credential of this one is passed on.
    pub fn for_context(&self, context: &str, namespace: &str) -> Self {
        let (context, namespace) = (Some(context.into()), Some(namespace.into()));
        Self {
            context,
            namespace,
            kubeconfig: self.kubeconfig.clone(),
            request_timeout: self.request_timeout,
            ..Self::default()
        }
    }

    /// The flags to pass on to kubectl. The caller adds the namespace.
    pub fn for_kubectl(&self) -> Vec<OsString> {
        let named = [
            ("context", &self.context),
            ("cluster", &self.cluster),
            ("user", &self.user),
            ("server", &self.server),
            ("token", &self.token),
            ("as", &self.impersonate),
        ];
        let texts = named.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)));
        let groups = self.as_group.iter().map(|group| format!("--as-group={group}"));
        let insecure = self.insecure_skip_tls_verify.then(|| "--insecure-skip-tls-verify".into());
        let file =
            self.kubeconfig.as_ref().map(|path| OsString::from_iter(["--kubeconfig=".as_ref(), path.as_os_str()]));
        texts.chain(groups).chain(insecure).map(OsString::from).chain(file).collect()
    }

    /// The same flags as Helm spells them. It cannot choose a cluster or a user apart from the context.
    pub fn for_helm(&self) -> Result<Vec<OsString>> {
        anyhow::ensure!(
            self.cluster.is_none() && self.user.is_none(),
            "Helm has no --cluster or --user; use --context"
        );
        let renamed = [
            ("context", "context"),
            ("server", "apiserver"),
            ("token", "token"),
            ("as=", "as-user="),
            ("as-group", "as-group"),
            ("insecure", "insecure"),
        ];
        let rename = |flag: OsString| {
            let new = renamed.iter().find_map(|(old, new)| {
                Some(format!("--kube-{new}{}", flag.to_str()?.strip_prefix("--")?.strip_prefix(old)?))
            });
            new.map_or(flag, OsString::from)
        };
        Ok(self.for_kubectl().into_iter().map(rename).collect())
    }

    pub async fn connect(&self) -> Result<ApiConnection> {
        let (context, cluster, user) = (self.context.clone(), self.cluster.clone(), self.user.clone());
        let is_named = self.kubeconfig.is_some() || context.is_some() || cluster.is_some() || user.is_some();
        let mut config = match self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Ok(file) => {
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions { context, cluster, user }).await?
            }
            Err(error) => (self.server.as_ref().and_then(|server| server.parse().ok()).map(kube::Config::new))
                .or_else(|| kube::Config::incluster().ok())
                .filter(|_| !is_named)
                .ok_or_else(|| anyhow!(error).context("cannot read the kubeconfig"))?,
        };
        if let Some(server) = &self.server {
            config.cluster_url = server.parse().context("--server is not a valid URL")?;
        }
        if let Some(token) = &self.token {
            config.auth_info = kube::config::AuthInfo { token: Some(token.clone().into()), ..Default::default() };
        }
        if self.impersonate.is_some() || !self.as_group.is_empty() {
            config.auth_info.impersonate = self.impersonate.clone();
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        config.accept_invalid_certs |= self.insecure_skip_tls_verify;
        // The proxy returns 503 for an unreachable pod. Report that at once instead of retrying.
        config.default_retry = false;
        let timeout = self.request_timeout.unwrap_or(DEFAULT_TIMEOUT);
        // Connection options, as in kubectl, zero means no timeout.
        let timeout = if timeout.is_zero() { Duration::MAX } else { timeout };
        Ok(ApiConnection {
            namespace: self.namespace.clone().unwrap_or(config.default_namespace.clone()),
            timeout,
            metrics_timeout: timeout.min(METRICS_TIMEOUT),
            client: config.try_into()?,
        })
    }
}
