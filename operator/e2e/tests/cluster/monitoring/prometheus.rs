//! A Prometheus server that scrapes the lab as the chart's monitors say.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
};

use anyhow::{Result, ensure};
use larder_e2e::{TestEnv, eventually, http_get, items, operator, text};
use larder_lab::{Daemon, Toolset};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Prometheus {
    server: Daemon,
    address: SocketAddr,
    _folder: TempDir,
}

/// What the Prometheus Operator makes of a PodMonitor, as far as the chart uses one.
fn job(monitor: &Value, env: &TestEnv) -> Value {
    let (spec, endpoint) = (&monitor["spec"], &monitor["spec"]["podMetricsEndpoints"][0]);
    let meta = |part: &str| format!("__meta_kubernetes_{}", part.replace(|it: char| !it.is_ascii_alphanumeric(), "_"));
    let keep = |part: String, regex: &Value| json!({"action": "keep", "source_labels": [meta(&part)], "regex": regex});
    let mut rules = vec![keep("pod_container_port_name".into(), &endpoint["port"])];
    let labels = spec["selector"]["matchLabels"].as_object().into_iter().flatten();
    rules.extend(labels.map(|(label, value)| keep(format!("pod_label_{label}"), value)));
    for expression in items(&spec["selector"]["matchExpressions"]) {
        assert_eq!(expression["operator"], "Exists");
        rules.push(keep(format!("pod_labelpresent_{}", text(&expression["key"])), &json!("true")));
    }
    let copy = |(part, label)| json!({"source_labels": [meta(part)], "target_label": label});
    rules.extend([("namespace", "namespace"), ("pod_name", "pod")].map(copy));
    rules.extend(items(&endpoint["relabelings"]).iter().map(|rule| {
        let replacement = rule["replacement"].as_str().unwrap_or("$1");
        json!({"source_labels": items(&rule["sourceLabels"]), "target_label": rule["targetLabel"], "replacement": replacement})
    }));
    // Other tests' caches are left alone.
    let namespace = if spec["namespaceSelector"]["any"] == true { &env.namespace } else { operator::NAMESPACE };
    json!({
        "job_name": monitor["metadata"]["name"],
        "scrape_interval": endpoint["interval"],
        "honor_labels": endpoint["honorLabels"] == true,
        "kubernetes_sd_configs": [{"role": "pod", "kubeconfig_file": env.lab.kubeconfig(), "namespaces": {"names": [namespace]}}],
        "relabel_configs": rules,
    })
}

fn api_server_job(env: &TestEnv) -> Value {
    env.kubectl(&["create", "serviceaccount", "prometheus"]);
    let account = format!("--serviceaccount={}:prometheus", env.namespace);
    env.kubectl(&["create", "clusterrolebinding", &env.namespace, "--clusterrole=system:monitoring", &account]);
    let server = env.kubectl(&["config", "view", "--output=jsonpath={.clusters[0].cluster.server}"]);
    json!({
        "job_name": "apiserver",
        "scrape_interval": "15s",
        "scheme": "https",
        "tls_config": {"insecure_skip_verify": true},
        "authorization": {"credentials": env.kubectl(&["create", "token", "prometheus"]).trim()},
        "static_configs": [{"targets": [server.trim_start_matches("https://")]}],
        "metric_relabel_configs": [{"action": "keep", "source_labels": ["__name__"], "regex": "apiserver_admission_webhook_.*"}],
    })
}

impl Prometheus {
    pub fn start<'a>(env: &TestEnv, monitors: impl Iterator<Item = &'a Value>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let jobs: Vec<_> = monitors.map(|monitor| job(monitor, env)).chain([api_server_job(env)]).collect();
        fs::write(folder.path().join("prometheus.yml"), json!({"scrape_configs": jobs}).to_string()).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = Toolset::Prometheus.command("prometheus").unwrap();
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        let log = folder.path().join("log");
        command.current_dir(&folder).arg(format!("--web.listen-address={address}"));
        let mut prometheus = Self { server: Daemon::start(&mut command, &log).unwrap(), address, _folder: folder };
        eventually("Prometheus to start", || {
            assert!(!prometheus.server.has_ended(), "{}", fs::read_to_string(&log)?);
            prometheus.query("up")
        });
        prometheus
    }

    fn query(&self, query: &str) -> Result<Vec<Value>> {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let answer: Value = serde_json::from_str(&http_get(self.address, &format!("/api/v1/query?query={encoded}"))?)?;
        ensure!(answer["status"] == "success", "{answer}");
        Ok(items(&answer["data"]["result"]).to_vec())
    }

    #[track_caller]
    pub fn accepts(&self, query: &str) {
        self.query(query).unwrap();
    }

    #[track_caller]
    pub fn wait_for_series(&self, query: &str) {
        eventually(query, || {
            ensure!(!self.query(query)?.is_empty(), "it has no series; the targets are {}", json!(self.query("up")?));
            Ok(())
        });
    }
}
