//! Nodes, the API server, the operator or the processors are taken away. These tests have the lab to themselves.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::ensure;
use larder_e2e::{
    Recorder, RedisCluster, TestEnv, Trace, Writer, WriterOptions, connect, consistently, eventually, items,
    node_number, operator, text,
};
use larder_telemetry::event::{ELECTION, EVENT, FENCE, PROMOTION, ROUTING, SILENCE};
use redis::cmd;
use serde_json::{Value, json};

/// A long timeout: writes are slow while the API server restarts on a 2-core machine, and that is no failure.
const LONG_TIMEOUT: WriterOptions = WriterOptions {
    node: None,
    waits_for_replica: false,
    keeps_connection: true,
    timeout: Duration::from_secs(10),
    is_early: false,
};

/// Requires pods to spread over nodes. By default that is only preferred, and nodes may be tainted for a moment after a
/// test that stopped the API server.
fn spread(name: &str, mut spec: Value) -> Value {
    let selector = json!({"matchLabels": {"cache.larder.dev/name": name}});
    spec["podTemplate"]["spec"]["topologySpreadConstraints"] = json!([
        {"topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector},
    ]);
    spec
}

fn move_primary_to(cache: &RedisCluster, node: u8) {
    let pod = cache.pods().into_iter().find(|pod| node_number(pod) == node).expect("a pod on that node");
    cache.switch_to(&text(&pod["metadata"]["name"]));
}

/// The last cache must be `Async`, with which the fence comes before the promotion.
fn cut_off_the_primaries(env: &TestEnv, caches: &[RedisCluster], node: u8) {
    let mut watched = Vec::new();
    for cache in caches {
        move_primary_to(cache, node);
        let confirming = Writer::start(
            cache,
            WriterOptions { node: Some(node), waits_for_replica: true, ..WriterOptions::default() },
        );
        watched.push((cache, cache.primary(), cache.epoch(), Writer::pair(cache), confirming, Recorder::start(cache)));
    }
    env.lab.cut(node).unwrap();
    for (cache, old, epoch, [_, away], ..) in &watched {
        eventually("the Service to follow a new primary", || {
            ensure!(cache.epoch() > *epoch && env.endpoints(&cache.base).iter().any(|pod| pod != old));
            Ok(())
        });
        away.wait_for_writes();
        eventually("status to show the new primary", || {
            ensure!(cache.status()["epoch"] == epoch + 1);
            Ok(())
        });
        assert!(cache.check_ready().is_err(), "a pod is cut off");
    }
    env.lab.heal(node).unwrap();
    for (cache, old, epoch, writers, confirming, recorder) in watched {
        cache.wait_recovered_from(epoch);
        let history = Writer::finish_all(writers);
        history.assert_old_primary_stopped_first();
        history.assert_loss_is_bounded(cache);
        confirming.finish().assert_nothing_lost(cache);
        assert_eq!(recorder.is_linearizable(), !cache.is_async(), "{}", cache.name);
        assert_eq!(cache.status()["failovers"][0]["possibleLoss"] == "nothing", !cache.is_async(), "{}", cache.name);
        assert_eq!([cache.info(&old, "role"), cache.info(&old, "master_link_status")], ["slave", "up"]);
        assert_eq!(cache.epoch(), epoch + 1, "the old primary's return changes nothing");
    }
    let routed = format!("\"epoch\":{}", caches[caches.len() - 1].epoch());
    let story = [
        (SILENCE, ""),
        (FENCE, ""),
        (ELECTION, "claiming"),
        (PROMOTION, ""),
        (ROUTING, &routed),
        (EVENT, "FailedOver"),
    ];
    let trace = Trace::wait_for(env, &caches[caches.len() - 1].name, &story);
    trace.assert_in_order(&[FENCE, PROMOTION]);
    assert_eq!(trace.title, "failover");
}

#[test]
fn the_primarys_node_is_cut_off_with_the_leading_operator_on_it() {
    let env = TestEnv::exclusive();
    let node = node_number(&operator::leader_on_its_own_node());
    // Two pods may leave any node out, so these are kept off one of the others.
    let elsewhere =
        json!({"key": "kubernetes.io/hostname", "operator": "NotIn", "values": [format!("node{}", node % 3 + 1)]});
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [elsewhere]}]}}});
    let caches = [
        ("two", json!({"replicas": 2, "podTemplate": {"spec": {"affinity": affinity}}})),
        ("three", json!({"engine": "redis"})),
        ("five", json!({"replicas": 5})),
        ("async", json!({"durability": "Async"})),
    ];
    let caches = caches.map(|(name, spec)| RedisCluster::create(&env, name, spread(name, spec)));
    caches.iter().for_each(|cache| cache.wait_ready());
    cut_off_the_primaries(&env, &caches, node);
}

#[test]
#[ignore = "slow: the cut with the operator stands for it"]
fn the_node_of_a_busy_primary_is_cut_off() {
    let env = TestEnv::exclusive();
    let cache = RedisCluster::ready(
        &env,
        "shop",
        spread("shop", json!({"storage": {"size": "1Gi"}, "config": {"busy-reply-threshold": 100}})),
    );
    let node = node_number(&operator::leader()) % 3 + 1;
    move_primary_to(&cache, node);
    cache.fill();
    let (epoch, engine, mut client) = (cache.epoch(), cache.engine(&cache.primary()), cache.client());
    client
        .send_packed_command(&cmd("EVAL").arg("redis.call('INCR', 'n') while true do end").arg(0).get_packed_command())
        .unwrap();
    env.lab.cut(node).unwrap();
    eventually("a new primary", || (cache.epoch() > epoch).then_some(()).ok_or(anyhow::anyhow!("there is none")));
    assert!(engine.is_running(), "a frozen engine is kept until its agent hears of a successor");
    env.lab.heal(node).unwrap();
    cache.wait_recovered_from(epoch);
    cache.assert_filled();
}

#[test]
fn the_primarys_node_is_drained() {
    let env = TestEnv::exclusive();
    let cache = RedisCluster::ready(&env, "shop", json!({}));
    let (epoch, node, writers) = (cache.epoch(), env.node_of(&cache.primary()), Writer::pair(&cache));
    env.drain(node, &cache.selector());
    cache.wait_recovered_from(epoch);
    assert!(cache.pods().iter().all(|pod| node_number(pod) != node));
    Writer::finish_all(writers).assert_nothing_lost(&cache);
}

fn no_write_fails_for_a_minute(disturb: impl FnOnce(&TestEnv, &dyn Fn())) {
    let env = TestEnv::exclusive();
    let caches = [1, 2, 5].map(|pods| RedisCluster::create(&env, &format!("pods{pods}"), json!({"replicas": pods})));
    caches.iter().for_each(|cache| cache.wait_ready());
    let before = caches.each_ref().map(|cache| (cache.pod_instances(), cache.epoch()));
    let writers = caches.each_ref().map(|cache| Writer::start(cache, LONG_TIMEOUT));
    disturb(&env, &|| {
        consistently(60, "writes go on", || {
            writers.iter().for_each(Writer::wait_for_writes);
            Ok(())
        });
    });
    for (cache, writer) in caches.iter().zip(writers) {
        cache.wait_ready();
        let history = writer.finish();
        assert_eq!(history.failures, [""; 0]);
        history.assert_nothing_lost(cache);
    }
    assert_eq!(caches.each_ref().map(|cache| (cache.pod_instances(), cache.epoch())), before);
}

fn without_api_server(env: &TestEnv, minute: &dyn Fn()) {
    env.lab.stop_api_server().unwrap();
    minute();
    env.lab.start_api_server().unwrap();
}

#[test]
#[ignore = "slow"]
fn no_write_fails_without_operator_and_api_server() {
    no_write_fails_for_a_minute(|env, minute| {
        operator::stop();
        without_api_server(env, minute);
        operator::start();
    });
}

#[test]
#[ignore = "slow"]
fn no_write_fails_without_api_server() {
    no_write_fails_for_a_minute(|env, minute| {
        without_api_server(env, minute);
        operator::leader();
    });
}

#[test]
#[ignore = "slow"]
fn no_write_fails_without_operator() {
    no_write_fails_for_a_minute(|_, minute| {
        operator::stop();
        minute();
        operator::start();
    });
}

#[test]
#[ignore = "slow"]
fn no_write_fails_with_every_core_saturated() {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    no_write_fails_for_a_minute(|_, minute| {
        let stopped = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let _stop = Stop(&stopped);
            for _ in 0..4 * std::thread::available_parallelism().unwrap().get() {
                scope.spawn(|| {
                    while !stopped.load(Ordering::Relaxed) {
                        std::hint::spin_loop()
                    }
                });
            }
            minute();
        });
    });
}

#[test]
fn writes_resume_through_the_service_without_the_operator() {
    let env = TestEnv::exclusive();
    let cache = RedisCluster::ready(&env, "shop", spread("shop", json!({})));
    cache.fill();
    operator::stop();
    let holder = || text(&cache.lease_record()["holder"]["pod"]);
    let faults: [&dyn Fn(&str); 2] =
        [&|pod| cache.engine(pod).kill().unwrap(), &|pod| env.lab.cut(env.node_of(pod)).unwrap()];
    for fault in faults {
        let (old, writer) = (holder(), Writer::start(&cache, WriterOptions::default()));
        eventually("both replicas to be eligible", || {
            ensure!(items(&cache.lease_record()["eligible"]).len() == 2);
            Ok(())
        });
        fault(&old);
        eventually("the Service to follow the Lease", || {
            ensure!(holder() != old && env.endpoints("shop-redis") == [holder()]);
            Ok(())
        });
        let history = writer.finish();
        println!("writes stopped for {:?}", history.longest_gap());
        history.assert_loss_is_bounded(&cache);
    }
    larder_lab::NODES.into_iter().for_each(|node| env.lab.heal(node).unwrap());
    operator::start();
    cache.wait_recovered();
    cache.assert_filled();
}

#[test]
#[ignore = "slow: the simulator's scenario stands for it"]
fn writes_go_on_without_the_api_server_when_a_replica_restarts() {
    let env = TestEnv::exclusive();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 4}));
    let (replicas, writer) = (cache.replicas(), Writer::start(&cache, LONG_TIMEOUT));
    let go_on = || {
        consistently(8, "writes go on", || {
            writer.wait_for_writes();
            Ok(())
        })
    };
    without_api_server(&env, &|| {
        cache.engine(&replicas[0]).kill().unwrap();
        go_on();
        cache.agent(&replicas[1]).kill().unwrap();
        go_on();
    });
    cache.wait_recovered();
    let history = writer.finish();
    assert_eq!((&history.failures[..], cache.epoch()), (&[][..], 1));
    history.assert_nothing_lost(&cache);
}

#[test]
#[ignore = "slow: the stale replica in `recovery` stands for it"]
fn a_replica_that_is_cut_off_stops_answering_its_open_connections() {
    let env = TestEnv::exclusive();
    let cache = RedisCluster::ready(&env, "shop", spread("shop", json!({})));
    let (replica, password) = (cache.replicas().remove(0), cache.password());
    let (node, address) = (env.node_of(&replica), (env.pod_address(&replica).unwrap(), 6379).into());
    let read =
        |reader: &mut redis::Connection| cmd("GET").arg("a").exec(reader).map_err(|it| it.code().map(String::from));
    // A replica disconnects its clients once, 3 s after its start.
    std::thread::sleep(Duration::from_secs(4));
    let mut reader =
        env.lab.on_node(node, || connect(address, "default", &password, LONG_TIMEOUT.timeout)).unwrap().unwrap();
    assert_eq!(read(&mut reader), Ok(()));
    env.lab.cut(node).unwrap();
    eventually("reads to be refused", || {
        ensure!(read(&mut reader) == Err(Some("MASTERDOWN".into())));
        Ok(())
    });
    env.lab.heal(node).unwrap();
    cache.wait_recovered();
    assert_eq!(read(&mut reader), Ok(()));
}

#[test]
fn an_agent_takes_up_each_new_version_of_its_mounted_secret_without_the_operator() {
    let env = TestEnv::exclusive();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 1}));
    let before = cache.pod_instances();
    let mut settings: Value = serde_json::from_slice(&env.secret("shop-redis-system", "settings.json")).unwrap();
    operator::stop();
    for samples in ["7", "9"] {
        settings["config"]["maxmemory-samples"] = json!(samples);
        env.patch("secret", "shop-redis-system", json!({"stringData": {"settings.json": settings.to_string()}}));
        eventually("the engine to have the setting", || {
            // Changing the pod makes its kubelet remount the Secret, if the kubelet has seen the new version by then.
            let nudge = json!({"metadata": {"annotations": {"test": fastrand::u64(..).to_string()}}});
            env.patch("pod", &cache.pod(0), nudge);
            ensure!(cache.setting("maxmemory-samples") == samples);
            Ok(())
        });
    }
    assert_eq!(cache.pod_instances(), before);
    operator::start();
}
