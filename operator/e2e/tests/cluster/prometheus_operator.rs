//! The monitors and rules under a running Prometheus Operator. The test has a lab of its own.

use anyhow::{Result, ensure};
use larder_e2e::{LiveCaches, Publisher, TestEnv, eventually, http_get, items, operator, text};
use larder_lab::PrometheusOperator;
use serde_json::{Value, json};

const PER_NAMESPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/olm/monitoring-per-namespace.yaml");
const ALERTS: &str = include_str!("../../../../charts/larder/files/alerts.yaml");

struct Server<'a> {
    env: &'a TestEnv,
    pod: String,
}

impl<'a> Server<'a> {
    /// It takes the monitors and rules of all namespaces.
    fn create(env: &'a TestEnv, name: &str, mut spec: Value) -> Self {
        for selector in ["podMonitorSelector", "podMonitorNamespaceSelector", "ruleSelector", "ruleNamespaceSelector"] {
            spec[selector] = json!({});
        }
        (spec["version"], spec["evaluationInterval"]) =
            (PrometheusOperator::server_version().unwrap().into(), "2s".into());
        spec["securityContext"] = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
        env.apply(&json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "metadata": {"name": name}, "spec": spec}));
        Self { env, pod: format!("prometheus-{name}-0") }
    }

    fn get(&self, path: &str) -> Result<Value> {
        let answer = http_get((self.env.pod_address(&self.pod)?, 9090).into(), &format!("/api/v1/{path}"))?;
        Ok(serde_json::from_str::<Value>(&answer)?["data"].take())
    }

    /// Waits until both operator pods and the three cache pods are up, and this many rules have run with no error.
    #[track_caller]
    fn wait_for_targets_and_rules(&self, rules: usize) {
        eventually(&format!("the targets and rules of {}", self.pod), || {
            let (targets, groups) = (self.get("targets?state=active")?, self.get("rules")?);
            let up = items(&targets["activeTargets"]).iter().filter(|it| it["health"] == "up");
            let jobs = Vec::from_iter(up.map(|target| text(&target["labels"]["job"])));
            let counts = ["larder-operator", "larder-caches"].map(|job| jobs.iter().filter(|it| *it == job).count());
            ensure!(counts == [2, 3], "{targets}");
            let all = items(&groups["groups"]).iter().flat_map(|group| items(&group["rules"]));
            ensure!(all.filter(|rule| rule["health"] == "ok").count() == rules, "{groups}");
            Ok(())
        });
    }

    #[track_caller]
    fn wait_for_alert(&self, summary: &str) {
        eventually(summary, || {
            let alerts = self.get("alerts")?;
            ensure!(items(&alerts["alerts"]).iter().any(|it| it["annotations"]["summary"] == summary), "{alerts}");
            ensure!(!alerts.to_string().contains("LarderOperatorDown"), "{alerts}");
            Ok(())
        });
    }
}

#[test]
#[ignore = "it builds the Prometheus Operator, and makes a release"]
fn the_monitors_find_their_targets_also_where_namespaces_are_kept_apart() {
    let env = TestEnv::unlocked();
    let _prometheus_operator = PrometheusOperator::build().unwrap().start(&env.lab).unwrap();
    let publisher = Publisher::new(&env, "scratch");
    publisher.release("0.1.0");
    let chart = publisher.path("site/releases/0.1.0/larder-0.1.0.tgz");
    let values = "--set=monitoring.enabled=true,monitoring.interval=2s";
    operator::helm(&["install", "larder", chart.to_str().unwrap(), values, "--create-namespace", "--wait"]).unwrap();
    operator::wait_for_version(&env, "0.1.0");
    let caches = LiveCaches::start(&env);
    env.kubectl(&[
        "create",
        "clusterrolebinding",
        "prometheus",
        "--clusterrole=view",
        &format!("--serviceaccount={}:default", env.namespace),
    ]);
    let rules = ALERTS.matches("- alert:").count();
    let usual = Server::create(&env, "usual", json!({}));
    usual.wait_for_targets_and_rules(rules);
    caches.pages.change(json!({"replicas": 2, "podTemplate": {"spec": {"nodeSelector": {"no": "node"}}}}));
    let summary = format!("Memcached {}/pages lacks 1 ready pods.", env.namespace);
    usual.wait_for_alert(&summary);

    // The settings of OpenShift's monitoring for user workloads.
    let apart =
        json!({"ignoreNamespaceSelectors": true, "overrideHonorLabels": true, "enforcedNamespaceLabel": "namespace"});
    env.kubectl(&["apply", "-f", PER_NAMESPACE]);
    let openshift = Server::create(&env, "openshift", apart);
    openshift.wait_for_targets_and_rules(rules + 2);
    openshift.wait_for_alert(&summary);
}
