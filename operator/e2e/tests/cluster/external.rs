//! Clients on a machine that has no route to pods or Service IPs. `libraries::outside` has the real applications.

use std::{
    net::{IpAddr, SocketAddr, TcpStream},
    time::Duration,
};

use anyhow::{Result, ensure};
use larder_e2e::{
    Ack, RedisCluster, ShardedCluster, TestEnv, Writer, WriterOptions, eventually, items, operator, text,
};
use larder_lab::{Firewall, NODES, Outside};
use redis::{Connection, Value, cluster::ClusterClient, cmd};
use serde_json::json;

use crate::tls::TlsClient;

fn reaches(outside: &Outside, address: SocketAddr) -> bool {
    outside.run(|| TcpStream::connect_timeout(&address, Duration::from_secs(1)).is_ok()).unwrap()
}

fn wait_reachable(cache: &RedisCluster) -> SocketAddr {
    cache.wait_for_reason("ExternalAccess", "Reachable");
    text(&cache.status()["externalAddress"]).parse().unwrap()
}

fn external_uri(cache: &RedisCluster) -> String {
    cache.env.secret_text(&cache.base, "external-uri")
}

fn connect(outside: &Outside, client: &TlsClient, uri: &str) -> Result<Connection> {
    outside.run(|| client.redis(uri))?
}

/// Its thread stays on the network that it was started on.
fn writer(cache: &RedisCluster, outside: &Outside) -> Writer {
    let (client, uri, lab) = (TlsClient::of(cache), external_uri(cache), &cache.env.lab);
    let options = WriterOptions::default();
    outside
        .run(|| Writer::with_connector(lab, options, move || client.redis_with_timeout(&uri, options.timeout)))
        .unwrap()
}

#[test]
fn a_load_balancer_leads_chosen_clients_to_the_primary_with_tls_and_a_password() {
    let env = TestEnv::shared();
    let [outside, stranger] = [(); 2].map(|()| Outside::start(&env.lab).unwrap());
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2, "tls": {"allowPlaintext": true}}));
    let (pods, inside) = (cache.pod_instances(), Writer::start(&cache, WriterOptions::default()));
    for address in [env.service_address(&cache.base), env.pod_address(&cache.primary()).unwrap()] {
        assert!(!reaches(&outside, (address, 6379).into()));
    }

    let ranges = [format!("{}/32", outside.address)];
    cache.reconfigure(json!({"external": {"type": "LoadBalancer", "loadBalancerSourceRanges": ranges}}));
    assert!(cache.wait_for_reason("ExternalAccess", "AddressPending").contains("shop-redis-external"));
    inside.wait_for_writes();
    env.provide_load_balancers(&outside, 1);
    let (address, from_outside) = (wait_reachable(&cache), writer(&cache, &outside));

    let (client, uri) = (TlsClient::of(&cache), external_uri(&cache));
    assert!(
        connect(&outside, &client, &format!("rediss://{address}")).is_err_and(|it| it.to_string().contains("NOAUTH"))
    );
    assert!(
        outside
            .run(|| larder_e2e::connect(address, "default", &cache.password(), Duration::from_secs(2)))
            .unwrap()
            .is_err()
    );
    stranger.add_route(address.ip(), 1).unwrap();
    assert!(!reaches(&stranger, address));
    let ports = env.get("service", "shop-redis-external")["spec"]["ports"].take();
    assert_eq!(Vec::from_iter(items(&ports).iter().map(|port| &port["targetPort"])), [6382]);

    cache.switch_to(&cache.replicas()[0]);
    from_outside.wait_for_writes();
    eventually("a new connection to reach the new primary", || {
        Ok(cmd("SET").arg(&["a", "b"]).exec(&mut connect(&outside, &client, &uri)?)?)
    });
    let mut open = connect(&outside, &client, &uri).unwrap();
    Writer::finish_all([inside, from_outside]).assert_nothing_lost(&cache);

    cache.reconfigure(json!({"external": null}));
    assert!(env.try_get("service", "shop-redis-external").is_err() && cmd("PING").exec(&mut open).is_err());
    assert!(TcpStream::connect((env.pod_address(&cache.primary()).unwrap(), 6382)).is_err());
    assert_eq!((cache.pod_instances(), cache.status()["externalAddress"].take()), (pods, json!(null)));
}

/// Every kind of layout, in both versions of the protocol.
fn layouts(connect: impl Fn() -> Connection) -> Vec<String> {
    let (mut all, mut connection) = (Vec::new(), connect());
    for version in [2, 3] {
        cmd("HELLO").arg(version).exec(&mut connection).unwrap();
        for kind in ["SLOTS", "SHARDS", "NODES"] {
            all.push(format!("{:?}", cmd("CLUSTER").arg(kind).query::<Value>(&mut connection).unwrap()));
        }
    }
    all
}

fn shards_serve_both_sides(mut spec: serde_json::Value) {
    let env = TestEnv::shared();
    let outside = Outside::start(&env.lab).unwrap();
    (spec["shards"], spec["tls"], spec["external"]) = (json!(2), json!({}), json!({"type": "NodePort"}));
    let cache = ShardedCluster::ready(&env, "shop", spec);
    wait_reachable(&cache);
    let (client, uri) = (TlsClient::of(&cache), external_uri(&cache));
    let reach = || eventually("an outside connection", || connect(&outside, &client, &uri));
    let node_port = env.get("service", "shop-redis-external-1-0")["spec"]["ports"][0]["nodePort"].to_string();
    // Each engine must list itself too.
    let reach_pod = |pod| {
        client
            .redis(&env.secret_text(&cache.base, "uri").replace("@shop-redis.", &format!("@{pod}.shop-redis-pods.")))
            .unwrap()
    };
    let primaries = [0, 1].map(|shard| cache.primary_of(shard));
    eventually("every layout to have both shards", || {
        let (outside, inside) =
            (layouts(reach), primaries.each_ref().map(|pod| layouts(|| reach_pod(pod.clone()))).concat());
        assert!(!outside.iter().any(|it| it.contains("shop-redis") || it.contains("10.244.")), "{outside:?}");
        assert!(!inside.iter().any(|it| it.contains("10.77.")), "{inside:?}");
        ensure!(outside.iter().all(|it| it.contains(&node_port)), "{outside:?}");
        ensure!(
            inside.iter().all(|it| it.contains("shop-redis-pod-0-0.") && it.contains("shop-redis-pod-1-0.")),
            "{inside:?}"
        );
        Ok(())
    });

    let timeout = Duration::from_secs(2);
    let builder = ClusterClient::builder([&*uri])
        .certs(client.certificates())
        .connection_timeout(timeout)
        .response_timeout(timeout);
    let (options, cluster_client) = (WriterOptions::default(), builder.build().unwrap());
    let from_outside = outside.run(|| Writer::with_cluster_client(&env.lab, options, "", cluster_client)).unwrap();
    let writers = [from_outside, cache.writer(options, "")];
    cache.change(json!({"shards": 3}));
    cache.wait_resharded();
    cache.wait_ready();
    writers.iter().for_each(Writer::wait_for_writes);
    let [from_outside, from_inside] = writers.map(Writer::finish);
    let mut inside = reach_pod(primaries[0].clone());
    let slot = |ack: &Ack| cmd("CLUSTER").arg("KEYSLOT").arg(&ack.key).query::<u16>(&mut inside).unwrap();
    let newest = Vec::from_iter(from_outside.acks.iter().rev().take(50).map(slot));
    let owners = cache.owners();
    assert!(newest.iter().any(|slot| owners[*slot as usize] == 2), "no outside write has reached the new shard");
    [from_outside, from_inside].iter().for_each(|history| cache.assert_nothing_lost(history));
}

#[test]
fn each_side_is_told_its_own_addresses_through_a_resharding() {
    shards_serve_both_sides(json!({"replicas": 1}));
}

#[test]
#[ignore = "slow: it moves slots key by key"]
fn redis_7_without_the_gate_tells_each_side_its_own_addresses() {
    shards_serve_both_sides(json!({"replicas": 2, "engine": "redis", "version": "7.0", "durability": "Async"}));
}

#[test]
fn sentinel_names_node_ports_and_plaintext_lasts_only_while_it_is_allowed() {
    let env = TestEnv::shared();
    let outside = Outside::start(&env.lab).unwrap();
    let external = json!({"type": "NodePort", "allowPlaintext": true});
    let cache = RedisCluster::ready(
        &env,
        "shop",
        json!({"replicas": 2, "durability": "Async", "sentinel": {}, "external": external}),
    );
    wait_reachable(&cache);
    let password = cache.password();
    let dial = |address| outside.run(|| larder_e2e::connect(address, "default", &password, Duration::from_secs(5)))?;
    let sentinels =
        Vec::from_iter(env.secret_text(&cache.base, "external-sentinels").split(',').map(|it| it.parse().unwrap()));
    let ask = ["get-master-addr-by-name", "mymaster"];
    let primary_by = |sentinel: SocketAddr| {
        let mut primary = dial(
            cmd("SENTINEL")
                .arg(&ask)
                .query::<(String, u16)>(&mut dial(sentinel)?)
                .map(|(host, port)| (host.parse::<IpAddr>().unwrap(), port).into())?,
        )?;
        anyhow::Ok(cmd("SET").arg(&["a", "b"]).exec(&mut primary).map(|()| primary)?)
    };
    assert_eq!(sentinels.len(), 2);
    sentinels.iter().for_each(|sentinel| drop(eventually("the primary", || primary_by(*sentinel))));
    let others: Vec<std::collections::HashMap<String, String>> =
        cmd("SENTINEL").arg(&["sentinels", "mymaster"]).query(&mut dial(sentinels[0]).unwrap()).unwrap();
    assert_eq!(
        Vec::from_iter(others.iter().map(|it| format!("{}:{}", it["ip"], it["port"]))),
        [sentinels[1].to_string()]
    );

    let mut subscriber = dial(sentinels[0]).unwrap();
    let mut events = subscriber.as_pubsub();
    events.subscribe("+switch-master").unwrap();
    let node_port = |pod: &str| {
        env.get("service", &pod.replace("redis", "redis-external"))["spec"]["ports"][0]["nodePort"].to_string()
    };
    let (old, new) = (cache.primary(), cache.replicas().remove(0));
    cache.switch_to(&new);
    let event: String = events.get_message().unwrap().get_payload().unwrap();
    let words = Vec::from_iter(event.split(' '));
    assert_eq!([words[2], words[4]], [node_port(&old), node_port(&new)]);

    let mut plain = [eventually("the new primary", || primary_by(sentinels[1])), dial(sentinels[1]).unwrap()];
    cache.reconfigure(json!({"tls": {"allowPlaintext": true}, "external": {"allowPlaintext": null}}));
    let address = wait_reachable(&cache);
    assert!(plain.iter_mut().all(|connection| cmd("PING").exec(connection).is_err()));
    assert!(dial(address).is_err() && dial(sentinels[0]).is_err());
    eventually("a connection with TLS", || connect(&outside, &TlsClient::of(&cache), &external_uri(&cache)));
}

#[test]
#[ignore = "slow: it stops the operator, and cuts a node off"]
fn outside_clients_follow_a_failover_with_no_operator() {
    let env = TestEnv::exclusive();
    let outside = Outside::start(&env.lab).unwrap();
    let cache = RedisCluster::ready(
        &env,
        "shop",
        json!({"tls": {"allowPlaintext": true}, "external": {"type": "LoadBalancer"}}),
    );
    let lost = env.node_of(&cache.primary());
    env.provide_load_balancers(&outside, NODES.into_iter().find(|node| *node != lost).unwrap());
    wait_reachable(&cache);
    let writers = [writer(&cache, &outside), Writer::start(&cache, WriterOptions::default())];
    operator::stop();
    env.lab.cut(lost).unwrap();
    writers.iter().for_each(Writer::wait_for_writes);
    env.lab.heal(lost).unwrap();
    operator::start();
    let histories = writers.map(Writer::finish);
    cache.wait_ready();
    histories.iter().for_each(|history| history.assert_nothing_lost(&cache));
    let [outside, inside] = histories.map(|history| history.longest_gap());
    larder_e2e::report(&format!("gap after a node was cut off: {outside:.1?} outside, {inside:.1?} inside"));
}

#[test]
#[ignore = "builds kube-router"]
fn the_network_policy_chooses_among_outside_clients() {
    let env = TestEnv::exclusive();
    let _firewall = Firewall::start(&env.lab).unwrap();
    let [outside, stranger] = [(); 2].map(|()| Outside::start(&env.lab).unwrap());
    let policy = json!({"clients": [{"ipBlock": {"cidr": format!("{}/32", outside.address)}}]});
    let external = json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"});
    let cache = RedisCluster::ready(
        &env,
        "shop",
        json!({"replicas": 1, "tls": {}, "networkPolicy": policy, "external": external}),
    );
    let node = env.node_of(&cache.primary());
    env.provide_load_balancers(&outside, node);
    let address = wait_reachable(&cache);
    stranger.add_route(address.ip(), node).unwrap();
    let expect = |wanted: [bool; 2]| {
        eventually(&format!("the two clients' access to be {wanted:?}"), || {
            ensure!([&outside, &stranger].map(|client| reaches(client, address)) == wanted);
            Ok(())
        })
    };
    expect([true, false]);
    cache.reconfigure(json!({"networkPolicy": null}));
    expect([true, true]);
}
