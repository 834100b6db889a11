//! Applications that use the usual client libraries, at their defaults. Each test prints how long each one paused.

mod application;
mod outside;

use std::time::Instant;

use anyhow::ensure;
use larder_e2e::{Memcached, RedisCluster, ShardedCluster, TestEnv, eventually, report};
use larder_lab::ClientLibrary::{self, *};
use redis::{ConnectionLike, cmd};
use serde_json::{Value, json};

use self::application::Application;

const WITH_SHARDS: [ClientLibrary; 9] =
    [RedisPy, Ioredis, BullMq, NodeRedis, Lettuce6, Lettuce7, Jedis, GoRedis, ValkeyGo];
const ONLY_WITHOUT_SHARDS: [ClientLibrary; 3] = [Celery, Rq, SpringSession];

struct Applications(Vec<Application>);

impl Applications {
    fn start(libraries: &[ClientLibrary], env: &TestEnv, secret: &str, mode: &str) -> Self {
        Self::once_working(libraries.iter().map(|it| Application::start(*it, env, secret, mode, None)))
    }

    fn once_working(applications: impl Iterator<Item = Application>) -> Self {
        let (start, all) = (Instant::now(), Self(applications.collect()));
        all.0.iter().for_each(|it| it.wait_until_it_works(start, "its start"));
        all
    }

    fn go_through(&self, event: &str, cause: impl FnOnce()) {
        let start = Instant::now();
        cause();
        let end = Instant::now();
        self.0.iter().for_each(|it| it.wait_until_it_works(end, event));
        let pauses = self.0.iter().map(|it| format!("{} {:.1}", it.name(), it.longest_pause(start).as_secs_f32()));
        report(&format!("longest pause in seconds, in {event}: {}", Vec::from_iter(pauses).join(", ")));
    }

    /// A worker that pops a job loses it if the primary dies between the pop and its reply, so `in_flight` may be missing.
    fn assert_nothing_lost(&self, client: &mut dyn ConnectionLike, in_flight: usize) {
        for application in &self.0 {
            let (library, queued) = (application.library, application.printed("queued"));
            for key in application.printed("wrote") {
                assert_eq!(cmd("EXISTS").arg(&key).query(client), Ok(true), "{key}");
            }
            eventually(&format!("the jobs of {library:?} to be done"), || {
                let missing = Vec::from_iter(queued.difference(&application.printed("done")).cloned());
                ensure!(missing.len() <= if library == BullMq { 0 } else { in_flight }, "{missing:?} are not");
                Ok(())
            });
        }
    }
}

fn roll_out(cache: &larder_e2e::Resource) {
    let pods = cache.pod_instances();
    cache.annotate("restart", Some("1"));
    cache.wait_replaced(&pods);
}

fn crash_primary(cache: &RedisCluster) {
    let epoch = cache.epoch();
    cache.engine(&cache.primary()).kill().unwrap();
    cache.wait_recovered_from(epoch);
}

fn without_shards(mode: &str, mut spec: Value) {
    let env = TestEnv::exclusive();
    // Spring Session would set this itself, but applications may not change settings.
    spec["config"] = json!({"notify-keyspace-events": "Egx"});
    let cache = RedisCluster::ready(&env, "shop", spec);
    let applications = Applications::start(&[&WITH_SHARDS[..], &ONLY_WITHOUT_SHARDS].concat(), &env, &cache.base, mode);
    applications.go_through("a switchover", || cache.switch_to(&cache.replicas()[0]));
    applications.go_through("a rollout", || roll_out(&cache));
    applications.assert_nothing_lost(&mut cache.client(), 0);
    applications.go_through("a crash", || crash_primary(&cache));
    applications.assert_nothing_lost(&mut cache.client(), 1);
}

#[test]
#[ignore = "slow: it builds the applications, and restarts every pod"]
fn through_the_service() {
    without_shards("service", json!({}));
}

#[test]
#[ignore = "slow: it builds the applications, and restarts every pod"]
fn through_sentinel() {
    without_shards("sentinel", json!({"sentinel": {"masterName": "orders"}}));
}

#[test]
#[ignore = "slow: it builds the applications, and restarts every pod"]
fn with_shards() {
    let env = TestEnv::exclusive();
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 3, "replicas": 2}));
    let applications = Applications::start(&WITH_SHARDS, &env, &cache.base, "shards");
    applications.go_through("a switchover", || {
        assert_eq!(cache.request("switchover", &format!("{}@1", cache.replica_of(0)))["outcome"], "Done");
        cache.wait_ready();
    });
    applications.go_through("a rollout", || roll_out(&cache));
    applications.go_through("a crash", || {
        let primary = cache.primary_of(0);
        cache.engine(&primary).kill().unwrap();
        eventually("another primary", || (cache.primary_of(0) != primary).then_some(()).ok_or(anyhow::anyhow!("none")));
        cache.wait_ready();
    });
    applications.go_through("a scale-in", || {
        cache.change(json!({"shards": 1}));
        cache.assert_healthy(1);
    });
    applications.assert_nothing_lost(&mut cache.client(), 0);
}

#[test]
#[ignore = "slow: the rollout waits 130 s after each pod"]
fn pymemcache_keeps_a_server_through_a_rollout() {
    let env = TestEnv::shared();
    let cache = Memcached::ready(&env, "pages", json!({"replicas": 2}));
    let applications = Applications::start(&[Pymemcache], &env, &cache.base, "service");
    applications.go_through("a rollout", || {
        let pods = cache.pod_instances();
        cache.annotate("restart", Some("1"));
        cache.wait_for_reason("Progressing", "RollingOut");
        larder_e2e::consistently(120, "the second pod stays", || {
            ensure!(cache.pod_instances()[&cache.pod(1)] == pods[&cache.pod(1)]);
            Ok(())
        });
        cache.wait_replaced(&pods);
    });
    let failures = applications.0[0].printed("failed");
    assert!(!failures.iter().any(|it| it.contains("gaierror") || it.contains("All servers")), "{failures:?}");
}
