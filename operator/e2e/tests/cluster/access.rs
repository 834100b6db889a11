//! Who may do what, and where secrets do not appear.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use larder_e2e::{RedisCluster, TestEnv, consistently, eventually, operator};
use larder_lab::Run;
use larder_link::{Link, LinkCredentials};
use larder_protocol::wire::{AgentCommand, Frame, Hello, VERSION};
use redis::cmd;
use serde_json::{Value, json};

#[test]
fn the_application_cannot_steer_and_no_secret_is_shown() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    let primary = cache.primary();
    let mut anonymous =
        redis::Client::open((env.pod_address(&primary).unwrap().to_string(), 6379)).unwrap().get_connection().unwrap();
    assert_eq!(cmd("GET").arg("a").exec(&mut anonymous).unwrap_err().code(), Some("NOAUTH"));
    for command in [
        "REPLICAOF NO ONE",
        "SLAVEOF NO ONE",
        "FAILOVER",
        "CLIENT UNPAUSE",
        "CLIENT PAUSE 1",
        "CLIENT KILL TYPE replica",
        "CONFIG SET replica-read-only no",
        "ACL SETUSER x",
        "SHUTDOWN",
        "PSYNC ? -1",
        "REPLCONF ACK 0",
    ] {
        let words: Vec<_> = command.split(' ').collect();
        assert_eq!(
            cmd(words[0]).arg(&words[1..]).exec(&mut cache.client()).unwrap_err().code(),
            Some("NOPERM"),
            "{command}"
        );
    }
    assert_eq!(
        cmd("CONFIG").arg(&["GET", "masterauth"]).query(&mut cache.client()),
        Ok(["masterauth", "detached"].map(String::from))
    );
    let admin = env.kubectl(&["exec", &primary, "--", "/larder/larder-agent", "cli", "ACL", "WHOAMI"]);
    assert_eq!(admin, "larder-operator");

    let account = format!("--as=system:serviceaccount:{}:shop-redis", env.namespace);
    let may = |verb, object| env.command(&["auth", "can-i", verb, object, &account]).read().is_ok();
    assert!(may("patch", "lease/shop-redis"));
    assert!(
        !may("patch", "lease/other")
            && !may("get", "secret/shop-redis")
            && !may("patch", "service/shop-redis-ro")
            && !may("list", "pods")
    );

    let arguments = [cache.engine(&primary), cache.agent(&primary)].map(|process| {
        ["cmdline", "environ"]
            .map(|file| {
                String::from_utf8_lossy(&std::fs::read(format!("/proc/{}/{file}", process.pid())).unwrap()).into_owned()
            })
            .concat()
    });
    let shown = [
        arguments.concat(),
        env.kubectl(&["get", "rediscluster,pods,statefulsets,events,leases,services", "--output=json"]),
        env.kubectl(&["logs", "--selector", &cache.selector(), "--tail=-1"]),
        operator::logs_about(&env.namespace),
    ];
    for key in ["password", "operator-password", "replication-password"] {
        let secret = env.secret_text("shop-redis-system", key);
        assert!(shown.iter().all(|text| text.contains("shop-redis") && !text.contains(&secret)), "{key} is shown");
    }
}

#[test]
fn another_cluster_can_neither_steer_nor_feed_this_one() {
    let env = TestEnv::shared();
    env.put_secret("shared", "password", b"the same for both");
    let spec = json!({"replicas": 2, "auth": {"passwordSecretRef": {"name": "shared"}}});
    let (cache, other) = (RedisCluster::create(&env, "shop", spec.clone()), RedisCluster::ready(&env, "other", spec));
    cache.wait_ready();
    cache.fill();
    let (primary, replica) = (cache.primary(), cache.replicas().remove(0));
    let agent = std::net::SocketAddr::new(env.pod_address(&primary).unwrap(), 7379);
    let (hello, handover) = (
        Hello { version: VERSION, pod: None },
        Frame::Command(AgentCommand::Handover { epoch: 1, to: replica.clone() }),
    );
    let command_as = |cluster: &str| {
        let file = |key| env.secret(&format!("{cluster}-redis-system"), key);
        let credentials = LinkCredentials::from_pem(&file("tls.crt"), &file("tls.key")).unwrap();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (mut link, _) = Link::connect(agent, &credentials, &hello).await?;
            link.send(&handover).await?;
            link.receive().await
        })
    };
    assert!(command_as("other").is_err());
    let mut plain = TcpStream::connect(agent).unwrap();
    plain.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
    plain.write_all(format!("{}\n{}\n", json!(Frame::Hello(hello.clone())), json!(handover)).as_bytes()).unwrap();
    let mut answer = Vec::new();
    let _ = plain.read_to_end(&mut answer);
    assert!(!String::from_utf8_lossy(&answer).contains("hello"));
    consistently(3, "the primary stays", || (cache.epoch() == 1).then_some(()).ok_or(anyhow::anyhow!("it moved")));
    // The same command does work with the cluster's own certificate.
    command_as("shop").unwrap();
    cache.wait_recovered_from(1);

    // As if the primary's address had gone to a pod of the other cluster.
    let stranger = env.pod_address(&other.primary()).unwrap().to_string();
    cmd("REPLICAOF").arg(stranger).arg(6379).exec(&mut cache.admin(&primary)).unwrap();
    eventually("the stranger to refuse it", || {
        anyhow::ensure!(env.kubectl(&["logs", &primary]).contains("WRONGPASS"));
        Ok(())
    });
    cache.assert_filled_on(&primary);
}

#[test]
fn a_pod_can_point_its_write_service_at_itself_and_change_nothing_else() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(
        &env,
        "shop",
        json!({"replicas": 2, "external": {"type": "LoadBalancer", "allowPlaintext": true}}),
    );
    let (primary, replica) = (cache.primary(), cache.replicas().remove(0));
    let token =
        env.kubectl(&["create", "token", "shop-redis", "--bound-object-kind=Pod", "--bound-object-name", &replica]);
    let server = env.kubectl(&["config", "view", "--minify", "--output=jsonpath={.clusters[0].cluster.server}"]);
    let patch = |service: &str, patch: Value| {
        let as_the_pod =
            ["--kubeconfig=/dev/null", "--insecure-skip-tls-verify", "--server", &server, "--token", &token];
        let mut kubectl = env.command(&["patch", "service", service, "--type=merge", "--dry-run=server"]);
        kubectl.args(as_the_pod).args(["--patch", &patch.to_string()]).read()
    };
    let route = |pod: &str| {
        let annotations = json!({"cache.larder.dev/epoch": "9"});
        json!({"metadata": {"annotations": annotations}, "spec": {"selector": {"statefulset.kubernetes.io/pod-name": pod}}})
    };
    let services = ["shop-redis", "shop-redis-external"];
    services.iter().for_each(|service| drop(patch(service, route(&replica)).unwrap()));
    for (path, value) in [
        (["spec", "selector"], json!({"statefulset.kubernetes.io/pod-name": primary})),
        (
            ["spec", "selector"],
            json!({"statefulset.kubernetes.io/pod-name": replica, "cache.larder.dev/name": "other"}),
        ),
        (["spec", "externalIPs"], json!(["192.0.2.1"])),
        (["spec", "type"], json!("NodePort")),
        (["spec", "publishNotReadyAddresses"], Value::Null),
        (["metadata", "labels"], json!({"cache.larder.dev/kind": null})),
        (["metadata", "annotations"], json!({"other": "1"})),
        (["metadata", "finalizers"], json!(["example.com/stay"])),
    ] {
        let mut change = route(&replica);
        change[path[0]][path[1]] = value;
        for service in services {
            let refusal = patch(service, change.clone()).expect_err(&change.to_string()).to_string();
            assert!(refusal.contains("may only point its write Service at itself"), "{change}: {refusal}");
        }
    }
}
