//! Who may join the cluster bus, and TLS for clients.

use std::{net::TcpListener, process::Stdio, time::Duration};

use anyhow::ensure;
use larder_e2e::{ShardedCluster, ShardedDataset, TestEnv, consistently, eventually};
use larder_lab::Toolset;
use redis::{cluster::ClusterClient, cmd};
use serde_json::json;

use super::SHORT_TIMEOUT;
use crate::tls::TlsClient;

/// Lets an engine outside the cache introduce itself to each pod, and asserts that neither side learns of the other.
/// With `identity`, it uses TLS.
pub fn assert_no_stranger_joins(cache: &ShardedCluster, identity: Option<&TlsClient>) {
    let directory = tempfile::tempdir().unwrap();
    let [port, bus] =
        [(); 2].map(|()| TcpListener::bind("0.0.0.0:0").unwrap()).map(|it| it.local_addr().unwrap().port());
    let mut command = Toolset::Valkey.command("valkey-server").unwrap();
    command.args(["--cluster-enabled", "yes", "--cluster-port", &bus.to_string(), "--unixsocket", "socket"]);
    match identity {
        None => command.args(["--port", &port.to_string()]),
        Some(TlsClient { authorities, identity }) => {
            let [certificate, key] = identity.as_ref().unwrap();
            for (option, bytes) in
                [("tls-ca-cert-file", authorities), ("tls-cert-file", certificate), ("tls-key-file", key)]
            {
                std::fs::write(directory.path().join(option), bytes).unwrap();
                command.args([&format!("--{option}"), option]);
            }
            command.args(["--port", "0", "--tls-port", &port.to_string(), "--tls-cluster", "yes"])
        }
    };
    let mut stranger = command.current_dir(&directory).stdout(Stdio::null()).spawn().unwrap();
    let client = redis::Client::open(format!("unix://{}/socket", directory.path().display())).unwrap();
    let mut engine = eventually("the stranger to start", || Ok(client.get_connection()?));
    let pods = Vec::from_iter(cache.pod_instances().into_keys());
    for address in pods.iter().map(|pod| cache.env.pod_address(pod).unwrap()) {
        cmd("CLUSTER").arg("MEET").arg(address.to_string()).arg(&[6379, 16379]).exec(&mut engine).unwrap();
    }
    consistently(3, "the stranger stays alone", || {
        let nodes: String = cmd("CLUSTER").arg("NODES").query(&mut engine)?;
        ensure!(nodes.lines().filter(|line| !line.contains("handshake")).count() == 1, "{nodes}");
        Ok(())
    });
    stranger.kill().and_then(|()| stranger.wait()).unwrap();
    for pod in &pods {
        let nodes = cache.env.kubectl(&["exec", pod, "--", "/larder/larder-agent", "cli", "CLUSTER", "NODES"]);
        assert!(!nodes.contains(&format!("@{bus}")), "{pod} knows\n{nodes}");
    }
}

#[test]
#[ignore = "slow: two engines"]
fn no_stranger_joins_while_tls_is_added_and_removed_with_no_restart() {
    let env = TestEnv::shared();
    for (name, engine, version, durability) in
        [("shop", "valkey", "9.1", "Replicated"), ("old", "redis", "7.0", "Async")]
    {
        let spec = json!({"engine": engine, "version": version, "shards": 2, "replicas": 2, "durability": durability});
        let cache = ShardedCluster::ready(&env, name, spec);
        let (dataset, pods) = (ShardedDataset::write(&mut cache.client(), 3000), cache.pod_instances());
        let plain = ClusterClient::new([env.secret_text(&cache.base, "uri")]).unwrap();
        assert_no_stranger_joins(&cache, None);

        let writer = cache.writer(SHORT_TIMEOUT, "");
        cache.reconfigure(json!({"tls": {"allowPlaintext": true, "requireClientCertificate": true}}));
        let identity = TlsClient::of(&cache);
        let secure = || cache.builder(Duration::from_secs(2)).certs(identity.certificates());
        let secure_writer = cache.writer_with(secure(), SHORT_TIMEOUT, "");
        dataset.assert_intact(&mut plain.get_connection().unwrap());
        assert_no_stranger_joins(&cache, Some(&identity));
        let history = writer.finish();

        cache.reconfigure(json!({"tls": {"allowPlaintext": false}}));
        assert!(plain.get_connection().is_err(), "plaintext is still served");
        assert_tls_port_is_announced(&cache, &identity);
        dataset.assert_intact(&mut secure().build().unwrap().get_connection().unwrap());
        let secure_history = secure_writer.finish();

        cache.reconfigure(json!({"tls": null, "config": {"cluster-preferred-endpoint-type": "ip"}}));
        cache.assert_healthy(2);
        let redirect = cmd("GET").arg(cache.tag_in(1).0).exec(&mut cache.admin(&cache.primary_of(0))).unwrap_err();
        let owner = format!("{}:6379", env.pod_address(&cache.primary_of(1)).unwrap());
        assert_eq!(redirect.redirect_node().map(|(address, _)| address), Some(&*owner));
        [history, secure_history].iter().for_each(|history| cache.assert_nothing_lost(history));
        dataset.assert_intact(&mut cache.client());
        assert_eq!(cache.pod_instances(), pods, "a pod was restarted");
        cache.delete();
    }
}

/// The engines use another TLS port among themselves, which refuses clients.
fn assert_tls_port_is_announced(cache: &ShardedCluster, identity: &TlsClient) {
    let mut client = identity.redis(&cache.env.secret_text(&cache.base, "uri")).unwrap();
    for listing in ["SLOTS", "SHARDS"] {
        let reply = format!("{:?}", cmd("CLUSTER").arg(listing).query::<redis::Value>(&mut client).unwrap());
        assert!(reply.contains("int(6380)") && !reply.contains("int(6381)"), "{reply}");
    }
}
