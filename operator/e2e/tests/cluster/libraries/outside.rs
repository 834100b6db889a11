//! The same applications with TLS, each once inside the Kubernetes cluster and once on a machine outside it.

use anyhow::ensure;
use larder_e2e::{RedisCluster, ShardedCluster, TestEnv, eventually};
use larder_lab::{
    ClientLibrary::{self, *},
    Outside,
};
use serde_json::{Value, json};

use super::{Applications, application::Application, crash_primary, roll_out};

const LIBRARIES: [ClientLibrary; 7] = [RedisPy, Ioredis, NodeRedis, Lettuce7, Jedis, GoRedis, ValkeyGo];

fn with_external(mut spec: Value) -> Value {
    // The test's own clients use plaintext.
    spec["tls"] = json!({"allowPlaintext": true});
    spec["external"] = json!({"type": "LoadBalancer", "hostname": "{service}.cache.example.com"});
    spec
}

fn start(cache: &RedisCluster, outside: &Outside, mode: &str) -> Applications {
    cache.env.provide_load_balancers(outside, 1);
    cache.wait_for_reason("ExternalAccess", "Reachable");
    // kube-proxy follows a moment later, and some libraries exit if their first connection fails.
    eventually("kube-proxy to serve the load balancers", || {
        for service in cache.env.list("service", "") {
            let Some(address) = service["status"]["loadBalancer"]["ingress"][0]["ip"].as_str() else { continue };
            let address = format!("{address}:6379").parse()?;
            outside.run(|| std::net::TcpStream::connect_timeout(&address, std::time::Duration::from_secs(1)))??;
        }
        Ok(())
    });
    let start = |library, place| Application::start(library, cache.env, &cache.base, mode, place);
    Applications::once_working(LIBRARIES.into_iter().flat_map(|it| [start(it, None), start(it, Some(outside))]))
}

#[test]
#[ignore = "slow: it builds the applications, and restarts every pod"]
fn through_sentinel() {
    let env = TestEnv::exclusive();
    let outside = Outside::start(&env.lab).unwrap();
    let cache = RedisCluster::ready(&env, "shop", with_external(json!({"sentinel": {}})));
    let applications = start(&cache, &outside, "sentinel");
    applications.go_through("a switchover", || cache.switch_to(&cache.replicas()[0]));
    applications.go_through("a rollout", || roll_out(&cache));
    applications.go_through("a crash", || crash_primary(&cache));
    applications.assert_nothing_lost(&mut cache.client(), 0);
}

#[test]
#[ignore = "slow: it builds the applications, and restarts every pod"]
fn with_shards() {
    let env = TestEnv::exclusive();
    let outside = Outside::start(&env.lab).unwrap();
    let cache = ShardedCluster::ready(&env, "shop", with_external(json!({"shards": 2, "replicas": 2})));
    let applications = start(&cache, &outside, "shards");
    applications.go_through("a rollout", || roll_out(&cache));
    applications.go_through("a crash", || {
        let primary = cache.primary_of(0);
        cache.engine(&primary).kill().unwrap();
        eventually("another primary", || {
            ensure!(cache.primary_of(0) != primary);
            cache.check_ready()
        });
    });
    applications.go_through("a scale-out", || {
        cache.change(json!({"shards": 3}));
        eventually("the resharding to wait for the load balancers", || {
            let progress = cache.condition("Progressing")?;
            ensure!(
                progress["message"].as_str().is_some_and(|it| it.contains("waiting for the address")),
                "{progress}"
            );
            Ok(())
        });
        assert_eq!(cache.status()["resharding"]["moved"], 0);
        env.provide_load_balancers(&outside, 1);
        cache.assert_healthy(3);
    });
    applications.go_through("a scale-in", || {
        cache.change(json!({"shards": 1}));
        cache.assert_healthy(1);
    });
    applications.assert_nothing_lost(&mut cache.client(), 0);
}
