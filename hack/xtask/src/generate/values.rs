//! The chart's values, described once for values.yaml, its schema and the chart's README.

use serde_json::{Value, json};

/// Defaults that a release puts in place of those here, by their paths.
pub type Defaults = std::collections::BTreeMap<String, Value>;

pub struct Engine {
    pub name: &'static str,
    pub repository: &'static str,
    /// The versions that are tested, and that a release pins. The last is the default.
    pub versions: &'static [&'static str],
}

pub const ENGINES: [Engine; 3] = [
    Engine { name: "valkey", repository: "docker.io/valkey/valkey", versions: &["9.0", "9.1"] },
    Engine { name: "redis", repository: "docker.io/library/redis", versions: &["7.0", "8.8"] },
    Engine { name: "memcached", repository: "docker.io/library/memcached", versions: &["1.6"] },
];

struct Setting {
    path: String,
    default: Value,
    schema: Value,
    meaning: String,
}

fn settings(defaults: &Defaults) -> Vec<Setting> {
    let mut all = Vec::new();
    let mut add = |path: &str, default, schema: &Value, meaning: &str| {
        let default = defaults.get(path).cloned().unwrap_or(default);
        all.push(Setting { path: path.into(), default, schema: schema.clone(), meaning: meaning.into() });
    };
    let (text, name) = (&json!({"type": "string"}), &json!({"type": "string", "minLength": 1}));
    let (object, objects) = (&json!({"type": "object"}), &json!({"type": "array", "items": {"type": "object"}}));
    let texts = &json!({"type": "object", "additionalProperties": text});
    let digest = &json!({"type": "string", "pattern": "^(sha256:[0-9a-f]{64})?$"});
    let namespaces =
        &json!({"type": "array", "uniqueItems": true, "items": {"type": "string", "pattern": "^[a-z0-9][a-z0-9-]*$"}});

    add("image.repository", json!("larder"), name, "The operator's image. Cache pods copy their agent from it too.");
    add(
        "image.tag",
        json!(""),
        text,
        "Its tag; by default, the chart's appVersion and, in a released chart, its digest.",
    );
    add("image.digest", json!(""), digest, "Its digest, which wins over the tag.");
    add(
        "image.pullPolicy",
        json!("IfNotPresent"),
        &json!({"enum": ["Always", "IfNotPresent", "Never"]}),
        "When it is pulled.",
    );
    add(
        "imagePullSecrets",
        json!([]),
        objects,
        "Pull secrets of the operator's pods. A cache names its own in `podTemplate`.",
    );
    add(
        "replicas",
        json!(2),
        &json!({"type": "integer", "minimum": 0}),
        "Operator pods. One leads, and each routes writes after a failover.",
    );
    add(
        "namespaces",
        json!([]),
        namespaces,
        "The namespaces to serve, with a Role in each. If empty, all, with a ClusterRole.",
    );
    add(
        "crds.install",
        json!(true),
        &json!({"type": "boolean"}),
        "Install and upgrade the CRDs. An uninstall leaves them.",
    );
    let count = &json!({"type": "integer", "minimum": 0});
    add(
        "canary.enabled",
        json!(false),
        &json!({"type": "boolean"}),
        "Run this chart's operator only as a canary, beside the current one.",
    );
    add("canary.current.image", json!(""), text, "During a canary: the image that the operator runs now, in full.");
    add(
        "canary.current.engines",
        json!({}),
        object,
        "During a canary: the `engines` that it has now. If empty, it gets this chart's.",
    );
    add("canary.soakSeconds", json!(900), count, "How long the canary's caches must stay Ready.");
    add("canary.toleratedErrors", json!(0), count, "How many of its reconciles may fail.");
    let digests = &json!({"type": "object", "propertyNames": {"pattern": r"^[0-9]+(\.[0-9]+)*$"}, "additionalProperties": digest});
    for Engine { name: engine, repository, versions } in ENGINES {
        add(
            &format!("engines.{engine}.repository"),
            json!(repository),
            name,
            "Where the engine's images are. The tag is the version.",
        );
        add(
            &format!("engines.{engine}.defaultVersion"),
            json!(versions.last()),
            name,
            "The version of a new cache that names none.",
        );
        add(
            &format!("engines.{engine}.digests"),
            json!({}),
            digests,
            "Digests in that repository, by version. A release sets them; `null` goes by tags alone.",
        );
        add(
            &format!("engines.{engine}.images"),
            json!({}),
            texts,
            "Exact images by version, which win over the repository and its digests.",
        );
    }
    add(
        "webhook.enabled",
        json!(true),
        &json!({"type": "boolean"}),
        "Validate specs as they are applied, and serve Memcached as `v1alpha1` too.",
    );
    add(
        "webhook.failurePolicy",
        json!("Ignore"),
        &json!({"enum": ["Ignore", "Fail"]}),
        "Whether a spec is taken or refused while no operator pod answers.",
    );
    add(
        "webhook.port",
        json!(larder_api::webhook::PORT),
        &json!({"type": "integer", "minimum": 1024, "maximum": 65535}),
        "The pods' port, which the API server must be able to reach.",
    );
    add(
        "webhook.certificate.source",
        json!("operator"),
        &json!({"enum": ["operator", "cert-manager", "secret"]}),
        "Who keeps the certificate: `operator`, `cert-manager`, or you, in the `secret` larder-webhook-tls.",
    );
    add(
        "webhook.certificate.lifetimeSeconds",
        json!(365 * 86_400),
        &json!({"type": "integer", "minimum": 60, "maximum": u32::MAX}),
        "With `operator`: how long a certificate and its CA last.",
    );
    add(
        "webhook.certificate.issuerRef",
        json!({}),
        texts,
        "With `cert-manager`: an issuer that fills in `ca.crt`. If empty, the chart makes a CA.",
    );
    add("webhook.certificate.ca", json!(""), text, "With `secret`: the CAs that the API server trusts, as PEM.");
    add(
        "logLevel",
        json!("info"),
        &json!({"enum": ["error", "warn", "info", "debug", "trace"]}),
        "The least severe level that is logged.",
    );
    add("environment", json!(""), text, "A word such as production, for `env` in each log line.");
    add("clusterId", json!(""), text, "This Kubernetes cluster's name, for `cluster_id` in each log line.");
    let flag = &json!({"type": "boolean"});
    add(
        "monitoring.enabled",
        json!(false),
        flag,
        "Add what follows. Monitors and alerts are left out where the Prometheus Operator's CRDs are absent.",
    );
    add("monitoring.labels", json!({}), texts, "The labels by which your Prometheus picks monitors and rules.");
    let interval = &json!({"type": "string", "pattern": "^[1-9][0-9]*[sm]$"});
    add("monitoring.interval", json!("30s"), interval, "How often the operator and the caches are scraped.");
    add("monitoring.alerts", json!(true), flag, "A PrometheusRule with the alerts.");
    add("monitoring.disabledAlerts", json!([]), &json!({"type": "array", "items": name}), "Alerts to leave out of it.");
    add("monitoring.runbookUrl", json!(""), text, "Where you keep docs/runbook.md, for each alert's `runbook_url`.");
    add("monitoring.dashboards", json!(true), flag, "A ConfigMap with Grafana's dashboards.");
    add(
        "monitoring.dashboardLabels",
        json!({"grafana_dashboard": "1"}),
        texts,
        "The labels by which Grafana finds it.",
    );
    add("env", json!([]), objects, "Further variables of the operator's container, such as `OTEL_*`.");
    add("volumeMounts", json!([]), objects, "Its further mounts, such as a collector's CA.");
    add("volumes", json!([]), objects, "The volumes for them.");
    add(
        "resources",
        json!({"limits": {"memory": "256Mi"}, "requests": {"cpu": "50m", "memory": "64Mi"}}),
        object,
        "Its resources.",
    );
    add(
        "podSecurityContext",
        json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}),
        object,
        "The pods' security context.",
    );
    add("podAnnotations", json!({}), texts, "Their annotations.");
    add("podLabels", json!({}), texts, "Their further labels.");
    add("priorityClassName", json!(""), text, "Their priority class.");
    add("nodeSelector", json!({}), texts, "The nodes that they may run on.");
    let briefly = |taint| json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30});
    add(
        "tolerations",
        json!(["not-ready", "unreachable"].map(briefly)),
        objects,
        "The taints that they tolerate. These replace a pod on a lost node after 30 s, not Kubernetes' 300 s.",
    );
    add("affinity", json!({}), object, "Their affinity.");
    add(
        "topologySpreadConstraints",
        json!([]),
        objects,
        "How they spread. Unless one of these is about nodes, they also prefer different nodes.",
    );
    add("serviceAccount.annotations", json!({}), texts, "Annotations of the operator's ServiceAccount.");
    all
}

pub fn yaml(defaults: &Defaults) -> String {
    let (mut yaml, mut open) = (String::new(), Vec::new());
    for setting in &settings(defaults) {
        let mut parents: Vec<&str> = setting.path.split('.').collect();
        let name = parents.pop().unwrap_or_default();
        let shared = parents.iter().zip(&open).take_while(|(new, old)| new == old).count();
        if shared == 0 {
            yaml.push('\n');
        }
        for (depth, parent) in parents.iter().enumerate().skip(shared) {
            yaml += &format!("{}{parent}:\n", "  ".repeat(depth));
        }
        let indent = "  ".repeat(parents.len());
        yaml += &format!("{indent}# {}\n{indent}{name}: {}\n", setting.meaning, setting.default);
        open = parents.into_iter().map(String::from).collect();
    }
    yaml
}

/// It refuses unknown values, so that a misspelt one is not silently ignored.
pub fn schema() -> Value {
    // Helm gives `global` to every subchart.
    let mut root =
        json!({"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"global": {"type": "object"}}});
    for setting in settings(&Defaults::new()) {
        let field = setting.path.split('.').fold(&mut root, |parent, name| {
            (parent["type"], parent["additionalProperties"]) = (json!("object"), json!(false));
            &mut parent["properties"][name]
        });
        *field = setting.schema;
        field["description"] = json!(setting.meaning);
    }
    root.sort_all_objects();
    root
}

pub fn readme(defaults: &Defaults) -> String {
    let row = |setting: &Setting| format!("| `{}` | `{}` | {} |\n", setting.path, setting.default, setting.meaning);
    format!(
        "# The Larder chart\n\nInstalls Larder, an operator for Valkey, Redis and Memcached, with its CRDs. Install it once in a \
         cluster.\nAn uninstall leaves the CRDs, and the caches keep running.\n\n| Value | Default | Meaning |\n|---|---|---|\n{}",
        settings(defaults).iter().map(row).collect::<String>()
    )
}
