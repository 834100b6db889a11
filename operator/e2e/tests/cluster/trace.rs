//! Every change is one trace, from its cause to the status that it left.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufRead, BufReader},
    net::TcpListener,
    process::Stdio,
    sync::mpsc,
    time::Duration,
};

use anyhow::ensure;
use larder_e2e::{Memcached, RedisCluster, Resource, TestEnv, Trace, eventually, items, operator, text};
use larder_lab::Run;
use larder_telemetry::{AGENT, LogLine, TRACEPARENT_ANNOTATION, event::*};
use redis::cmd;
use serde_json::{Value, json};

const BECAME_READY: (&str, &str) = (TRANSITION, "Ready=True");

/// Waits until the operator has stopped logging about the namespace, so that the next change starts a trace of its own.
fn wait_for_quiet(env: &TestEnv) {
    eventually("the log to fall silent", || {
        let recent =
            operator::kubectl(&["logs", "--selector=app.kubernetes.io/component=operator", "--tail=-1", "--since=8s"])?;
        let last = recent.lines().rfind(|line| line.contains(&env.namespace));
        ensure!(last.is_none(), "{last:?}");
        Ok(())
    });
}

#[test]
fn a_spec_change_is_one_trace_in_the_logs_the_events_and_the_audit_log() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    let creation = [
        (WATCH, "RedisCluster shop added"),
        (WRITE, "it does not exist"),
        (PROMOTION, ""),
        (ROUTING, ""),
        BECAME_READY,
    ];
    Trace::wait_for(&env, "shop", &creation);

    let variable = json!({"spec": {"containers": [{"name": "cache", "env": [{"name": "KEY", "value": "hunter2"}]}]}});
    cache.reconfigure(json!({"config": {"hz": 20}, "podTemplate": variable}));
    let trace = Trace::wait_for(
        &env,
        "shop",
        &[
            (WATCH, ".spec.config.hz"),
            (WRITE, "apply StatefulSet shop-redis"),
            (SETTINGS, ".config.hz"),
            (WRITE, "delete Pod shop-redis-0"),
            (WRITE, "delete Pod shop-redis-1"),
            (COMMAND, "hand over"),
            (HANDOVER, "pausing writes"),
            (PROMOTION, "epoch 2"),
            (ROUTING, ""),
            (STATUS, r#"{"new":2,"old":1,"path":".observedGeneration"}"#),
            (TRANSITION, r#""message":"phase: Ready to Running""#),
            BECAME_READY,
        ],
    );
    assert!(trace.title.starts_with("RedisCluster shop modified: .spec.config.hz"), "{}", trace.title);
    let (cause, live) = (trace.find(WATCH, ".spec.config.hz").unwrap(), cache.try_get().unwrap());
    assert_eq!((cause.field("uid"), cause.field("generation")), (&live["metadata"]["uid"], &json!(2)));
    assert!(cause.field("queued_ms").is_number() && !cause.text("resource_version").is_empty());
    let steps = items(trace.find(RECONCILED, "\"status\"").unwrap().field("steps"));
    let steps: BTreeSet<_> = steps.iter().map(|step| text(&step["step"])).collect();
    assert_eq!(Vec::from_iter(steps), ["execute", "observe", "plan", "status"]);
    assert!(trace.lines.iter().all(|line| line.pod_uid.len() == 36 && line.span_id.len() == 16));
    assert!(!operator::logs_about(&env.namespace).contains("hunter2"));

    eventually("each write to be in the audit log", || {
        let audited = std::fs::read_to_string(env.lab.audit_log())?;
        let writes = trace.lines.iter().filter(|line| line.event() == WRITE);
        ensure!(writes.clone().any(|write| write.service_name == AGENT));
        writes.into_iter().try_for_each(|write| {
            ensure!(audited.contains(&format!(r#""auditID":"{}-{}""#, trace.id, write.span_id)), "{write:?}");
            Ok(())
        })
    });
    let restarts: Vec<_> = env.list("event", "").into_iter().filter(|it| it["reason"] == "RestartingPod").collect();
    let is_traced = |event: &Value| text(&event["metadata"]["annotations"][TRACEPARENT_ANNOTATION]).contains(&trace.id);
    assert!(restarts.len() == 2 && restarts.iter().all(is_traced), "{restarts:?}");
    let filtered = operator::metric_of_each(r#"larder_watch_events_total{kind="RedisCluster",result="filtered"}"#);
    assert!(filtered.unwrap().iter().sum::<f64>() > 0.0);
    assert_eq!(operator::metric_of_each("larder_log_lines_without_trace_id_total").unwrap(), [0.0, 0.0]);
}

#[test]
fn a_deleted_child_a_secret_and_a_crash_each_begin_a_trace_and_an_idle_cache_logs_nothing() {
    let env = TestEnv::shared();
    env.put_secret("own", "password", b"first-secret");
    let spec = json!({"replicas": 2, "auth": {"passwordSecretRef": {"name": "own", "key": "password"}}});
    let cache = RedisCluster::ready(&env, "shop", spec);
    wait_for_quiet(&env);
    let of_agents = env.kubectl(&["logs", "--selector", &cache.selector(), "--tail=-1", "--since=6s"]);
    assert_eq!(of_agents.lines().find(|text| LogLine::parse(text).is_none_or(|line| line.event() != ENGINE)), None);

    let mut following =
        env.plugin(&["trace", "shop", "--follow", "--since=1s"]).stdout(Stdio::piped()).spawn().unwrap();
    let ((sender, rows), printed) = (mpsc::channel(), BufReader::new(following.stdout.take().unwrap()));
    std::thread::spawn(move || printed.lines().map_while(Result::ok).try_for_each(|row| sender.send(row)));
    let is_followed =
        |part| std::iter::from_fn(|| rows.recv_timeout(Duration::from_secs(60)).ok()).any(|row| row.contains(part));

    env.kubectl(&["delete", "service", "shop-redis"]);
    let repair =
        [(WATCH, "Service shop-redis deleted"), (WRITE, "it does not exist"), (DRIFT, "was deleted"), (ROUTING, "")];
    assert_eq!(Trace::wait_for(&env, "shop", &repair).title, "Service shop-redis deleted");

    env.put_secret("own", "password", b"second-secret");
    let rotation = [(WATCH, "Secret own modified"), (WRITE, ".data.password"), (SETTINGS, ".passwordHashes")];
    assert_eq!(Trace::wait_for(&env, "shop", &rotation).title, "Secret own modified");
    cache.wait_ready();

    let epoch = cache.epoch();
    cache.engine(&cache.primary()).kill().unwrap();
    cache.wait_recovered_from(epoch);
    let failover = [
        (CRASH, "SIGKILL"),
        (ELECTION, "claiming"),
        (PROMOTION, ""),
        (ROUTING, ""),
        (EVENT, "FailedOver"),
        (STATUS, ".epoch"),
    ];
    let failover = Trace::wait_for(&env, "shop", &failover);
    failover.assert_in_order(&[CRASH, ELECTION, PROMOTION]);
    assert_eq!(failover.title, "failover");
    let seen = [is_followed("Service shop-redis deleted"), is_followed("promoted to primary of epoch 2")];
    following.kill().and_then(|()| following.wait()).unwrap();
    assert_eq!(seen, [true, true]);

    let errors = env.plugin(&["trace", "shop", "--errors", &env.since_start()]).read().unwrap();
    assert!(
        errors.contains(&failover.id) && errors.contains("crash +0.0 ms → election +") && !errors.contains('\x1b'),
        "{errors}"
    );
    let everything = env.plugin(&["trace", "--verbose", "--output=json", &env.since_start()]).read().unwrap();
    for secret in ["first-secret", "second-secret", "Zmlyc3Qtc2VjcmV0", "c2Vjb25kLXNlY3JldA"] {
        assert!(!everything.contains(secret), "{secret} is shown");
    }
    cache.delete();
    Trace::wait_for(&env, "shop", &[(WATCH, "RedisCluster shop deleted"), (WATCH, "Pod shop-redis-1 deleted")]);
}

/// A webhook that never answers, so that the API server holds each write of a Memcached's status for a second.
struct SlowStatusWrites<'a> {
    env: &'a TestEnv,
    _mute: TcpListener,
}

impl<'a> SlowStatusWrites<'a> {
    fn in_namespace(env: &'a TestEnv) -> Self {
        let mute = TcpListener::bind("127.0.0.1:0").unwrap();
        let rule = json!({
            "apiGroups": ["cache.larder.dev"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["memcacheds/status"],
        });
        env.apply(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": env.namespace},
            "webhooks": [{
                "name": "mute.test.larder.dev",
                "clientConfig": {"url": format!("https://{}", mute.local_addr().unwrap())},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": env.namespace}},
                "rules": [rule],
                "timeoutSeconds": 1,
                "failurePolicy": "Ignore",
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
            }],
        }));
        Self { env, _mute: mute }
    }
}

impl Drop for SlowStatusWrites<'_> {
    fn drop(&mut self) {
        let _ = self.env.command(&["delete", "validatingwebhookconfiguration", &self.env.namespace]).read();
    }
}

#[test]
fn a_conflict_and_its_retry_are_one_trace_and_the_lost_status_can_be_looked_up() {
    let env = TestEnv::shared();
    let cache = Memcached::ready(&env, "pages", json!({"replicas": 0}));
    let slowed = SlowStatusWrites::in_namespace(&env);
    let mut attempt = 0;
    eventually("six status writes to fail", || {
        attempt += 1;
        cache.change(json!({"config": {"threads": attempt % 8 + 1}}));
        // Each label changes the resourceVersion, so that a status write in flight conflicts.
        for number in 0..20 {
            let mut manifest = Resource::manifest("Memcached", "pages", json!({"replicas": 0}));
            manifest["metadata"]["labels"] = json!({"number": number.to_string()});
            env.server_apply(&manifest)?;
            std::thread::sleep(Duration::from_millis(200));
        }
        let lines = Trace::all(&env, Some("pages"))?.into_iter().flat_map(|trace| trace.lines);
        ensure!(lines.filter(|line| line.event() == STATUS_FAILED).count() > 5);
        Ok(())
    });
    drop(slowed);
    cache.wait_ready();

    let story = [
        (WATCH, ".spec.config.threads"),
        (STATUS_FAILED, "conflict"),
        (FAILED, "conflict"),
        (STATUS, ".observedGeneration"),
    ];
    let trace = Trace::wait_for(&env, "pages", &story);
    let failure = trace.find(FAILED, "conflict").unwrap();
    assert!(failure.field("retries").is_u64() && failure.field("next_ms").as_f64() >= Some(5.0), "{failure:?}");
    assert_eq!(items(failure.field("causes")).len(), 2, "{failure:?}");
    assert!(trace.tree(&env).contains("failed (conflict): cannot write the status of Memcached pages: 409"));
    let lost = env.plugin(&["trace", "pages", "--failed-status", "-o", "json", &env.since_start()]).read().unwrap();
    let lost: Vec<_> = lost.lines().filter_map(LogLine::parse).collect();
    assert!(lost.len() == 5 && lost.iter().all(|line| line.field("attempted")["phase"] == "Ready"), "{lost:?}");
    assert!(
        operator::metric_of_each(r#"larder_status_conflicts_total{kind="Memcached"}"#).unwrap().iter().sum::<f64>()
            > 5.0
    );
}

#[test]
fn concurrent_reconciles_never_mix_their_ids() {
    let env = TestEnv::shared();
    let names: Vec<_> = ('a'..='l').map(|letter| format!("pages-{letter}")).collect();
    let manifests: Vec<_> =
        names.iter().map(|name| Resource::manifest("Memcached", name, json!({"replicas": 0}))).collect();
    std::thread::scope(|scope| {
        for manifest in &manifests {
            scope.spawn(|| env.server_apply(manifest).unwrap());
        }
    });
    let traces = eventually("each to be ready", || {
        let traces = Trace::all(&env, None)?;
        ensure!(
            traces.iter().filter(|trace| trace.find(BECAME_READY.0, BECAME_READY.1).is_some()).count() == names.len()
        );
        Ok(traces)
    });
    let mut reconciles = BTreeMap::new();
    for trace in &traces {
        let resource = trace.lines[0].text("resource");
        for line in &trace.lines {
            let object = line.fields.get("name").map_or(resource.into(), text);
            assert!(
                line.text("resource") == resource && object.starts_with(resource),
                "{line:?} is in a trace of {resource}"
            );
            reconciles.entry(line.text("root_span_id")).or_insert((line.timestamp, line.timestamp)).1 = line.timestamp;
        }
    }
    let overlaps = |(id, (start, _)): (&&str, &(_, _))| {
        reconciles.iter().any(|(other, (from, to))| other != id && (from..to).contains(&start))
    };
    assert!(reconciles.iter().any(overlaps), "no two reconciles ran at once");
}

#[test]
fn a_script_cannot_forge_a_line_through_the_engines_log() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 1}));
    let forged =
        json!({"timestamp": "2030-01-01T00:00:00Z", "level": "WARN", "message": "forged", "service_name": AGENT});
    let script =
        cmd("EVAL").arg("redis.log(redis.LOG_WARNING, ARGV[1])").arg(0).arg(format!("\x1b[2J\n{forged}\n")).clone();
    script.exec(&mut cache.client()).unwrap();
    let log = eventually("the line", || {
        let log = env.kubectl(&["logs", &cache.pod(0)]);
        ensure!(log.contains("forged"));
        Ok(log)
    });
    let lines: Vec<_> =
        log.lines().map(|text| LogLine::parse(text).unwrap_or_else(|| panic!("{text} is no JSON"))).collect();
    assert!(!log.contains('\x1b') && lines.iter().all(|line| line.message != "forged"), "{log}");
}
