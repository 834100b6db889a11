//! Metrics, alerts and dashboards.

mod prometheus;

use std::{collections::BTreeSet, fs};

use anyhow::ensure;
use larder_e2e::{Memcached, RedisCluster, Resource, TestEnv, eventually, items, operator, text};
use larder_lab::{Run, Toolset};
use serde::Deserialize;
use serde_json::{Value, json};

use self::prometheus::Prometheus;

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const WITH_CRDS: &str = "--api-versions=monitoring.coreos.com/v1/PodMonitor,monitoring.coreos.com/v1/PrometheusRule";

fn render(arguments: &[&str]) -> anyhow::Result<Vec<Value>> {
    let only =
        ["template", "larder", operator::CHART, "--set=monitoring.enabled=true", "-s", "templates/monitoring.yaml"];
    let yaml = operator::helm(&[&only, arguments].concat())?;
    Ok(serde_yaml::Deserializer::from_str(&yaml).map(Value::deserialize).collect::<Result<_, _>>()?)
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

fn alerts(objects: &[Value]) -> Vec<&Value> {
    let groups = of_kind(objects, "PrometheusRule").flat_map(|rule| items(&rule["spec"]["groups"]));
    groups.flat_map(|group| items(&group["rules"])).collect()
}

#[test]
fn each_alert_fires_stays_quiet_and_has_a_runbook_entry() {
    let mut promtool = Toolset::Promtool.command("promtool").unwrap();
    promtool.args(["test", "rules", &format!("{REPOSITORY}/hack/alerts.test.yaml")]).run().unwrap();
    let [cases, runbook] = ["hack/alerts.test.yaml", "docs/runbook.md"]
        .map(|path| fs::read_to_string(format!("{REPOSITORY}/{path}")).unwrap());
    let objects = render(&[WITH_CRDS]).unwrap();
    let names: BTreeSet<_> = alerts(&objects).iter().map(|alert| text(&alert["alert"])).collect();
    assert_eq!(names, runbook.lines().filter_map(|line| line.strip_prefix("## ")).map(String::from).collect());
    for name in names {
        assert!(["fires", "stays quiet"].iter().all(|case| cases.contains(&format!("name: {name} {case}"))), "{name}");
    }
}

#[test]
fn the_chart_leaves_out_what_the_cluster_cannot_take_or_the_user_does_not_want() {
    let kinds = |objects: &[Value]| objects.iter().map(|object| text(&object["kind"])).collect::<BTreeSet<_>>();
    assert_eq!(Vec::from_iter(kinds(&render(&[]).unwrap())), ["ConfigMap"]);
    let all = render(&[WITH_CRDS]).unwrap();
    let choices =
        "--set=monitoring.disabledAlerts={LarderOperatorDown},monitoring.runbookUrl=https://docs.example/runbook";
    let fewer = render(&[WITH_CRDS, choices, "--set=monitoring.dashboards=false"]).unwrap();
    assert_eq!(Vec::from_iter(kinds(&fewer)), ["PodMonitor", "PrometheusRule"]);
    assert_eq!(alerts(&fewer).len() + 1, alerts(&all).len());
    assert_eq!(alerts(&fewer)[0]["annotations"]["runbook_url"], "https://docs.example/runbook#larderreconcileslow");
    let refusal = render(&[WITH_CRDS, "--set=monitoring.disabledAlerts={Nothing}"]).unwrap_err().to_string();
    assert!(refusal.contains("there is no alert \"Nothing\""), "{refusal}");
}

#[test]
fn prometheus_finds_the_series_of_every_query_until_the_resource_is_deleted() {
    let env = TestEnv::shared();
    let backup = json!({"store": {"url": "s3://caches", "secretName": "absent"}, "schedule": "0 0 0 1 1 * 2100"});
    let standby = json!({"role": "Source", "secretName": "absent"});
    let spec = json!({"replicas": 2, "failover": {"hangSeconds": 10}, "backup": backup, "standby": standby});
    let cache = RedisCluster::create(&env, "shop", spec);
    let pages = Memcached::create(&env, "pages", json!({"replicas": 1, "tls": {}}));
    let unplaced = json!({"replicas": 1, "podTemplate": {"spec": {"nodeSelector": {"no": "node"}}}});
    Memcached::create(&env, "pending", unplaced);
    Memcached::create(&env, "failed", json!({"replicas": 0, "podTemplate": {"spec": {"restartPolicy": "Sometimes"}}}));
    env.try_apply(&Resource::manifest("RedisCluster", "refused", json!({"config": {"port": 1}}))).unwrap_err();
    let storage = json!({"size": "10Mi", "storageClassName": "expandable"});
    let filling = RedisCluster::create(&env, "filling", json!({"replicas": 1, "storage": storage}));
    eventually("the volume", || env.lab.provision_expandable_volumes(&env.namespace).and(filling.check_ready()));
    std::fs::write(filling.data_dir(&filling.pod(0)).join("filler"), vec![0; 9 << 20]).unwrap();
    cache.wait_ready();
    pages.wait_ready();
    cache.fill();

    let objects = render(&[WITH_CRDS, "--set=monitoring.interval=2s"]).unwrap();
    let prometheus = Prometheus::start(&env, of_kind(&objects, "PodMonitor"));
    let (mut queries, selector) = (BTreeSet::new(), regex_lite::Regex::new(r"\b[a-z]+(_[a-z]+)+(\{[^}]*\})?").unwrap());
    for alert in alerts(&objects) {
        let expression = text(&alert["expr"]);
        prometheus.accepts(&expression);
        let is_metric = |found: &&str| found.ends_with('}') || found.starts_with("larder_");
        let selectors: Vec<_> = selector.find_iter(&expression).map(|found| found.as_str()).filter(is_metric).collect();
        assert!(!selectors.is_empty(), "{expression}");
        queries.extend(selectors.into_iter().map(String::from));
    }
    for dashboard in of_kind(&objects, "ConfigMap").flat_map(|map| map["data"].as_object().unwrap().values()) {
        let dashboard: Value = serde_json::from_str(&text(dashboard)).unwrap();
        for target in items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])) {
            let query = text(&target["expr"]).replace("$__rate_interval", "1m").replace("$namespace", &env.namespace);
            queries.insert(query.replace("$name", "shop|pages"));
        }
    }
    assert!(queries.len() > 50, "{queries:?}");
    let of = |metric: &str, name: &str| format!("{metric}{{namespace=\"{}\", name=\"{name}\"}}", env.namespace);
    queries.extend([
        format!("count({} == 1001) == 2", of("redis_db_keys", "shop")),
        format!("{} == 1", of("memcached_up", "pages")),
        format!("{} == 1", of("larder_pods_missing", "pending")),
        format!("{} == 1", of("larder_primary_available", "shop")),
    ]);
    queries.iter().for_each(|query| prometheus.wait_for_series(query));

    cache.switch_to(&cache.replicas()[0]);
    prometheus.wait_for_series(&format!("{} == 1", of("larder_handovers_total", "shop")));
    let epoch = cache.epoch();
    let engine = cache.engine(&cache.primary());
    engine.freeze().unwrap();
    prometheus.wait_for_series(&format!("{} == 1", of("larder_failovers_total", "shop")));
    cache.wait_recovered_from(epoch);
    let replica = cache.engine(&cache.replicas()[0]);
    replica.freeze().unwrap();
    let address = env.pod_address(&cache.replicas()[0]).unwrap();
    assert!(larder_e2e::http_get((address, 9121).into(), "/metrics").unwrap().contains("\nredis_up 0"));

    env.kubectl(&["delete", "larder", "--all"]);
    eventually("the series to go", || {
        let left = operator::metrics(&operator::leader())?
            .lines()
            .find(|line| line.contains(&env.namespace))
            .map(String::from);
        ensure!(left.is_none(), "{left:?}");
        Ok(())
    });
}
