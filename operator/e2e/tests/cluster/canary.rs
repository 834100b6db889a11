//! A canary beside the current operator. The audit log shows which of the two wrote to a namespace.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use larder_e2e::{RedisCluster, TestEnv, eventually, operator, report, text};
use larder_lab::Run;
use serde_json::{Value, json};

/// Rolls the release back when it is dropped.
struct Trial<'a> {
    env: &'a TestEnv,
    revision: String,
    image: String,
}

impl<'a> Trial<'a> {
    fn new(env: &'a TestEnv) -> Self {
        let release: Value =
            serde_json::from_str(&operator::helm(&["status", "larder", "--output=json"]).unwrap()).unwrap();
        Self {
            env,
            revision: release["version"].to_string(),
            image: text(&operator::leader()["spec"]["containers"][0]["image"]),
        }
    }

    /// The flags for a chart whose image is this build under another tag.
    fn chart(&self, tag: &str) -> [String; 3] {
        Command::new("crane").args(["--insecure", "tag", &self.image, tag]).read().unwrap();
        ["--".into(), operator::CHART.into(), format!("--set=image.tag={tag}")]
    }

    fn run(&self, arguments: &[&str], chart: &[String]) -> Result<String> {
        self.env.plugin(&["canary"]).args(arguments).args(chart).read()
    }

    fn wait_for_failure(&self, words: &str) {
        eventually("the canary to fail, and to give its namespaces back", || {
            let output = self.env.plugin(&["canary", "status"]).output()?;
            let said = String::from_utf8(output.stdout)?;
            ensure!(
                !output.status.success() && said.contains("no namespace: Failed") && said.contains(words),
                "{said}"
            );
            Ok(())
        });
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        let _ = operator::helm(&["rollback", "larder", &self.revision, "--wait"]);
    }
}

fn label(env: &TestEnv, value: &str) {
    env.kubectl(&["label", "--overwrite", "namespace", &env.namespace, &format!("cache.larder.dev/canary={value}")]);
}

/// For each run of writes by one operator, whether that was the canary. Routing always stays with the current operator.
fn writers(env: &TestEnv) -> Vec<bool> {
    let log = std::fs::read_to_string(env.lab.audit_log()).unwrap();
    let entries = log
        .lines()
        .filter(|line| line.contains(&env.namespace))
        .filter_map(|it| serde_json::from_str::<Value>(it).ok());
    let own = entries.filter(|it| {
        it["user"]["username"] == operator::ACCOUNT && !text(&it["requestURI"]).contains("larder-routing")
    });
    let mut writers = Vec::from_iter(own.map(|it| it["user"]["extra"].to_string().contains("larder-canary-")));
    writers.dedup();
    writers
}

/// Changes the spec again and again while `cause` takes effect, and prints the longest wait for an operator.
fn assert_handover(cache: &RedisCluster, event: &str, expected: &[bool], cause: impl FnOnce()) {
    cause();
    let (mut longest, mut settled, started) = (Duration::ZERO, 0, Instant::now());
    for number in 100.. {
        let changed = Instant::now();
        cache.reconfigure(json!({"config": {"timeout": started.elapsed().as_millis() as u64 + number}}));
        longest = longest.max(changed.elapsed());
        let writers = writers(cache.env);
        assert!(
            expected.starts_with(&writers) && started.elapsed() < Duration::from_secs(90),
            "{writers:?} after {event}"
        );
        settled += usize::from(writers == expected);
        if settled == 5 {
            break;
        }
    }
    report(&format!("longest wait for a change to take effect, after {event}: {longest:.1?}"));
}

#[test]
#[ignore = "slow: it starts four canaries"]
fn a_namespace_has_one_operator_at_a_time_and_only_a_canary_that_passes_is_promoted() {
    let (env, other) = (TestEnv::exclusive(), TestEnv::unlocked());
    let (cache, bystander) = (
        RedisCluster::ready(&env, "shop", json!({"replicas": 2})),
        RedisCluster::ready(&other, "shop", json!({"replicas": 1})),
    );
    let (trial, pods) = (Trial::new(&env), cache.pod_instances());
    let turns = [false, true, false, true, false, true, false, true, false];
    label(&env, "true");

    let absent = ["--".into(), operator::CHART.into(), "--set=image.tag=absent".into()];
    assert!(
        format!("{:#}", trial.run(&["start", "--timeout-seconds=5"], &absent).unwrap_err())
            .contains("no running canary")
    );
    assert_handover(&cache, "a canary that never starts", &turns[..1], || {});

    let chart = trial.chart("first");
    assert_handover(&cache, "the start", &turns[..2], || drop(trial.run(&["start"], &chart).unwrap()));
    assert!(format!("{:#}", trial.run(&["promote"], &chart).unwrap_err()).contains("has not passed: Soaking"));
    cache.switch_to(&cache.replicas()[0]);
    assert_handover(&cache, "the label's removal", &turns[..3], || label(&env, "false"));
    assert_handover(&cache, "a new label", &turns[..4], || label(&env, "true"));
    let processes = |canary: bool| {
        let pods = operator::pods().unwrap().into_iter().map(|pod| text(&pod["metadata"]["name"]));
        let own = pods.filter(|name| name.starts_with("larder-canary") == canary);
        Vec::from_iter(own.flat_map(|pod| env.lab.pod_processes(operator::NAMESPACE, &pod, "larder-operator").unwrap()))
    };
    assert_handover(&cache, "a crash of the current operator", &turns[..4], || {
        processes(false).iter().for_each(|it| it.process.kill().unwrap());
        let crashed = Instant::now();
        bystander.reconfigure(json!({"config": {"hz": 20}}));
        report(&format!("wait in a namespace of the current operator, after its crash: {:.1?}", crashed.elapsed()));
    });
    let frozen = processes(true);
    assert_handover(&cache, "a freeze of the canary", &turns[..5], || frozen[0].process.freeze().unwrap());
    assert_handover(&cache, "its thaw", &turns[..5], || frozen[0].process.thaw().unwrap());
    trial.wait_for_failure("has crashed");

    assert_handover(&cache, "a second start", &turns[..6], || drop(trial.run(&["start"], &chart).unwrap()));
    cache.change(json!({"auth": {"passwordSecretRef": {"name": "absent"}}}));
    trial.wait_for_failure("/shop is no longer Ready");
    assert_handover(&cache, "a failure", &turns[..7], || cache.reconfigure(json!({"auth": null})));

    let chart = trial.chart("second");
    trial.run(&["start"], &chart).unwrap();
    trial.run(&["abort"], &[]).unwrap();
    trial.wait_for_failure("aborted");
    trial.run(&["start", "--soak=5s"], &chart).unwrap();
    assert!(trial.run(&["status", "--wait"], &[]).unwrap().contains("Passed: 1 caches stayed Ready"));
    assert!(format!("{:#}", trial.run(&["promote"], &absent).unwrap_err()).contains("does not run"));
    trial.run(&["promote"], &chart).unwrap();
    assert!(text(&operator::leader()["spec"]["containers"][0]["image"]).ends_with(":second"));
    cache.reconfigure(json!({"config": null}));
    assert_eq!((writers(&env).last(), writers(&other), cache.pod_instances()), (Some(&false), vec![false], pods));
}
