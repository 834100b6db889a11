//! Writes a value to each cache and reads it back, using only what an application has: the connection Secret.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use larder_lab::{Run, Toolset, wait_for};

use super::NAMESPACE;
use super::port_forward::PortForward;
use crate::cluster::Cluster;

const KEY: &str = "larder-demo";
/// kube-proxy and DNS learn of a ready pod a moment after the API server does.
const ROUTING_LIMIT: Duration = Duration::from_secs(30);

pub fn use_redis(cluster: &Cluster, value: &str) -> Result<()> {
    let password = OsString::from_vec(secret(cluster, "shop-redis", "password")?);
    let (host, port) = (secret_text(cluster, "shop-redis", "host")?, secret_text(cluster, "shop-redis", "port")?);
    let round_trip = |host: &str, port: &str| {
        let valkey_cli = |command: &[&str]| {
            let mut cli = cluster.command(Toolset::Valkey, "valkey-cli")?;
            cli.env("VALKEYCLI_AUTH", &password).args(["-e", "-t", "3", "-h", host, "-p", port]).args(command).read()
        };
        valkey_cli(&["SET", KEY, value])?;
        check(value, &valkey_cli(&["GET", KEY])?)
    };
    wait_for("the RedisCluster to answer", ROUTING_LIMIT, || match cluster {
        Cluster::Lab(_) => round_trip(&host, &port),
        Cluster::Existing { .. } => {
            let forward = PortForward::open(cluster, "service/shop-redis", &port)?;
            round_trip("127.0.0.1", &forward.port.to_string())
        }
    })?;
    println!("valkey-cli wrote {value} to {host}:{port} and read it back");
    Ok(())
}

pub fn use_memcached(cluster: &Cluster, value: &str) -> Result<()> {
    let servers = secret_text(cluster, "pages-memcached", "servers")?;
    wait_for("Memcached to answer", ROUTING_LIMIT, || match cluster {
        Cluster::Lab(_) => with_libmemcached(cluster, &servers, value),
        Cluster::Existing { .. } => servers.split(',').try_for_each(|server| {
            let (host, port) = server.rsplit_once(':').with_context(|| format!("{server} has no port"))?;
            let forward = PortForward::open(cluster, &format!("pod/{}", host.split('.').next().unwrap_or(host)), port)?;
            with_libmemcached(cluster, &format!("127.0.0.1:{}", forward.port), value)
        }),
    })?;
    println!("memcp wrote {value} to {servers}, and memcat read it back");
    Ok(())
}

fn with_libmemcached(cluster: &Cluster, servers: &str, value: &str) -> Result<()> {
    // memcp stores a file under its name.
    let dir = tempfile::tempdir()?;
    fs::write(dir.path().join(KEY), value)?;
    let run = |tool| {
        cluster
            .command(Toolset::MemcachedClients, tool)?
            .current_dir(&dir)
            .args([&format!("--servers={servers}"), KEY])
            .read()
    };
    run("memcp")?;
    check(value, &run("memcat")?)
}

fn check(expected: &str, read: &str) -> Result<()> {
    ensure!(read == expected, "expected {expected:?}, but read {read:?}");
    Ok(())
}

fn secret(cluster: &Cluster, name: &str, key: &str) -> Result<Vec<u8>> {
    let output = format!("--output=jsonpath={{.data.{key}}}");
    let encoded = cluster.kubectl(NAMESPACE)?.args(["get", "secret", name, &output]).read()?;
    ensure!(!encoded.is_empty(), "the Secret {name} has no {key}");
    Ok(BASE64_STANDARD.decode(encoded)?)
}

fn secret_text(cluster: &Cluster, name: &str, key: &str) -> Result<String> {
    Ok(String::from_utf8(secret(cluster, name, key)?)?)
}
