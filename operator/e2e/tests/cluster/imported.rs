//! The manifests that `kubectl larder import` prints, on a cluster.

use std::{fs, path::Path, time::Duration};

use larder_e2e::{Dataset, Memcached, RedisCluster, TestEnv, connect, eventually};
use larder_lab::Run;
use redis::cmd;
use serde_json::{Value, json};

use crate::moving_in::{PASSWORD, deploy_old};

const REDIS_VALUES: &str = "
architecture: replication
image: {tag: 7.0.15-debian-12-r0}
auth: {existingSecret: old-redis}
commonConfiguration: |-
  appendonly yes
  save \"\"
  maxmemory-policy volatile-ttl
master: {disableCommands: [FLUSHALL], persistence: {size: 1Gi}}
replica: {replicaCount: 1, persistence: {size: 1Gi}}
";

fn import(env: &TestEnv, flags: &[&str], file: &str) -> String {
    env.plugin(&[&["import", "-"], flags].concat()).feed(file).unwrap()
}

#[test]
#[ignore = "slow"]
fn bitnamis_values_give_a_cache_that_takes_over_the_old_releases_data_and_password() {
    let env = TestEnv::shared();
    let address = (deploy_old(&env), 6379).into();
    let mut old =
        eventually("the old Redis", || connect(address, "default", PASSWORD.as_bytes(), Duration::from_secs(10)));
    Dataset::write(&mut old);
    let manifest = import(&env, &["--follow", "--release=old", "--name=shop"], REDIS_VALUES);
    env.command(&["apply", "-f", "-"]).feed(&manifest).unwrap();
    let cache = RedisCluster::existing(&env, "shop");
    cache.wait_ready();
    cache.change(json!({"follow": null}));
    env.wait_for_field("rediscluster", "shop", "/status/origin", &json!("CutOver"));

    assert_eq!(cache.password(), PASSWORD.as_bytes());
    Dataset::of(&mut cache.client()).assert_same_as(&Dataset::of(&mut old));
    assert_eq!(["maxmemory-policy", "appendonly"].map(|name| cache.setting(name)), ["volatile-ttl", "yes"]);
    assert_eq!(cmd("FLUSHALL").exec(&mut cache.client()).unwrap_err().code(), Some("NOPERM"));
}

#[test]
#[ignore = "slow"]
fn bitnamis_values_give_a_memcached_with_the_same_options() {
    let env = TestEnv::shared();
    let manifest =
        import(&env, &["--name=pages"], "replicaCount: 1\nargs: [/run.sh, -m 128, -I 2m, -c2048, --threads=2]");
    let cache = Memcached::ready(&env, "pages", serde_yaml::from_str::<Value>(&manifest).unwrap()["spec"].take());
    let settings = ["maxbytes", "item_size_max", "maxconns", "num_threads"].map(|name| cache.setting(name));
    assert_eq!(settings, [128 << 20, 2 << 20, 2048, 2]);
}

#[test]
fn the_api_server_accepts_what_each_kind_of_file_gives() {
    let env = TestEnv::shared();
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../cli/tests/import/inputs")).unwrap();
    let accept = |file: fs::DirEntry| {
        let manifest = import(&env, &[], &fs::read_to_string(file.path()).unwrap());
        env.command(&["apply", "--dry-run=server", "-f", "-"]).feed(&manifest).unwrap()
    };
    let said = String::from_iter(files.map(Result::unwrap).map(accept));
    assert_eq!(said.matches("created (server dry run)").count(), 8, "{said}");
}
