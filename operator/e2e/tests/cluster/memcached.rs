//! Memcached's options, password, default NetworkPolicy and rollouts.

use std::net::{TcpStream, ToSocketAddrs};

use anyhow::ensure;
use larder_e2e::{Memcached, TestEnv, eventually, http_get};
use serde_json::{Value, json};

#[test]
fn settings_roll_out_one_pod_at_a_time() {
    let env = TestEnv::shared();
    let cache = Memcached::ready(&env, "pages", json!({"replicas": 2, "minReadySeconds": 0}));
    let roll_out = |spec| {
        cache.change(spec);
        eventually("the rollout", || {
            let is_up = |pod: &&Value| {
                pod["status"]["containerStatuses"][0]["ready"] == true && pod["metadata"]["deletionTimestamp"].is_null()
            };
            assert!(cache.pods().iter().filter(is_up).count() >= 1, "both pods were down at once");
            cache.check_ready()
        });
        ["num_threads", "maxconns", "item_size_max", "maxbytes"].map(|name| cache.setting(name))
    };
    let config = json!({"threads": 2, "maxConnections": 512, "maxItemSize": "3M"});
    assert_eq!(
        roll_out(json!({"config": config, "resources": {"requests": {"memory": "128Mi"}}})),
        [2, 512, 3 << 20, 79 << 20]
    );
    let large = format!("set large 0 0 2000000\r\n{}", "x".repeat(2_000_000));
    assert_eq!(Memcached::ask(&cache.servers()[1], &large), ["STORED"]);
    assert_eq!(roll_out(json!({"config": {"threads": 3, "maxItemSize": null}}))[..3], [3, 512, 1 << 20]);
    assert_eq!(roll_out(json!({"config": null, "resources": null})), [4, 1024, 1 << 20, 417 << 20]);
}

#[test]
#[ignore = "slow: it waits for values to reach the disk"]
fn the_usual_options_and_extstore_take_effect() {
    let env = TestEnv::shared();
    let config = json!({"memory": "64Mi", "maxItemSize": "5Mi", "maxConnections": 16384, "threads": 8, "verbosity": 1,
        "extendedOptions": ["modern", "track_sizes", "ext_item_age=1"], "extstore": {"size": "512Mi"}});
    let cache = Memcached::ready(&env, "pages", json!({"replicas": 1, "config": config}));
    let names = ["maxbytes", "item_size_max", "maxconns", "num_threads", "verbosity", "ext_item_age"];
    assert_eq!(names.map(|name| cache.setting(name)), [64 << 20, 5 << 20, 16384, 8, 1, 1]);
    let (server, value) = (&cache.servers()[0], "x".repeat(100_000));
    for number in 0..200 {
        assert_eq!(Memcached::ask(server, &format!("set key{number} 0 0 100000\r\n{value}")), ["STORED"]);
    }
    eventually("values to reach the file", || {
        ensure!(!Memcached::ask(server, "stats").contains(&"STAT extstore_objects_written 0".into()));
        Ok(())
    });
    assert_eq!(Memcached::ask(server, "get key0")[1], value);

    cache.reconfigure(json!({"config": {"extstore": {"storageClassName": "standard"}}}));
    assert_eq!(env.get("persistentvolumeclaim", "pages-memcached-0-extstore")["status"]["phase"], "Bound");
}

#[test]
#[ignore = "slow: it restarts the pod twice"]
fn a_password_takes_the_place_of_the_default_network_policy() {
    let env = TestEnv::shared();
    let cache = Memcached::ready(&env, "pages", json!({"replicas": 1}));
    assert_eq!(env.get("networkpolicy", &cache.base)["spec"]["ingress"][0]["from"], json!([{"podSelector": {}}]));
    let log_in = |password: &str| {
        let login = format!("default {password}");
        Memcached::ask(&cache.servers()[0], &format!("set a 0 0 {}\r\n{login}\r\nget a", login.len()))
    };

    cache.reconfigure(json!({"auth": {}}));
    let generated = env.secret_text(&cache.base, "password");
    assert_eq!(log_in(&generated), ["STORED", "END"]);
    assert!(Memcached::ask(&cache.servers()[0], "get a")[0].contains("unauthenticated"));
    assert!(env.try_get("networkpolicy", &cache.base).is_err());
    let metrics = http_get((env.pod_address(&cache.pod(0)).unwrap(), 9121).into(), "/metrics").unwrap();
    assert!(metrics.contains("memcached_up 1"), "{metrics}");

    env.put_secret("mine", "password", b"two words");
    cache.change(json!({"auth": {"passwordSecretRef": {"name": "mine"}}}));
    assert!(cache.wait_for_reason("Ready", "PasswordUnavailable").contains("no space"));
    let pods = cache.pod_instances();
    env.put_secret("mine", "password", b"from-echo\n");
    cache.wait_replaced(&pods);
    assert_eq!(log_in(&env.secret_text(&cache.base, "password")), ["STORED", "END"]);
    assert!(log_in(&generated)[0].starts_with("CLIENT_ERROR"));
}

#[test]
fn an_absent_pod_keeps_its_name_and_refuses_connections() {
    let env = TestEnv::shared();
    let cache = Memcached::ready(&env, "pages", json!({"replicas": 1}));
    env.forbid_new_pods();
    env.kubectl(&["delete", "pod", &cache.pod(0)]);
    let server = &cache.servers()[0];
    eventually("the name to lead to a refusal", || {
        let addresses = Vec::from_iter(server.to_socket_addrs()?.map(|address| address.ip()));
        ensure!(addresses == [env.service_address("pages-memcached-absent")], "{addresses:?}");
        Ok(())
    });
    assert_eq!(TcpStream::connect(server).unwrap_err().kind(), std::io::ErrorKind::ConnectionRefused);
}
