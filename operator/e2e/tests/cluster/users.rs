//! Users and passwords change while the cache serves.

use std::time::Duration;

use anyhow::{Result, ensure};
use larder_e2e::{RedisCluster, TestEnv, Trace, Writer, WriterOptions, connect, eventually, operator};
use larder_telemetry::event::{EVENT, SETTINGS, WATCH};
use redis::{Connection, cmd};
use serde_json::{Value, json};

fn log_in(cache: &RedisCluster, pod: &str, user: &str, password: &[u8]) -> Result<Connection> {
    connect((cache.env.pod_address(pod)?, 6379).into(), user, password, Duration::from_secs(20))
}

fn is_refusal(error: &anyhow::Error) -> bool {
    error.to_string().contains("WRONGPASS")
}

/// Waits until every pod accepts the passwords in `taken` and refuses those in `refused`.
#[track_caller]
fn expect(cache: &RedisCluster, user: &str, taken: &[&[u8]], refused: &[&[u8]]) {
    eventually(&format!("every pod to have the passwords of {user}"), || {
        for pod in cache.pod_instances().keys() {
            taken.iter().try_for_each(|password| log_in(cache, pod, user, password).map(drop))?;
            for password in refused {
                ensure!(
                    log_in(cache, pod, user, password).is_err_and(|error| is_refusal(&error)),
                    "{password:?} works"
                );
            }
        }
        Ok(())
    });
}

fn user(name: &str, rules: &str) -> Value {
    json!({"name": name, "passwordSecretRef": {"name": name}, "rules": rules})
}

fn refusal(connection: &mut Connection, command: &str) -> Option<String> {
    let words: Vec<_> = command.split(' ').collect();
    cmd(words[0]).arg(&words[1..]).exec(connection).err().map(|error| error.code().unwrap_or("closed").into())
}

#[test]
fn a_password_of_any_bytes_is_rotated_with_an_overlap_and_no_restart() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    let syncs = || ["sync_full", "sync_partial_ok"].map(|field| cache.info(&cache.primary(), field));
    let (before, synced, generated) = (cache.pod_instances(), syncs(), cache.password());
    let writer = Writer::start(&cache, WriterOptions::default());

    let every_byte: Vec<u8> = (0..=255).collect();
    env.put_secret("mine", "key", &every_byte);
    cache.reconfigure(json!({"auth": {"passwordSecretRef": {"name": "mine", "key": "key"}}}));
    expect(&cache, "default", &[&every_byte, &generated], &[]);
    assert!(cache.password() == every_byte && cache.status()["users"][0]["oldPasswordUntil"].is_string());
    cache.reconfigure(json!({"auth": {"overlapSeconds": 0}}));
    expect(&cache, "default", &[&every_byte], &[&generated]);
    assert_eq!(cache.status()["users"], json!([{"name": "default"}]));

    let awkward = b"p@ss word/\"%:\n";
    cache.reconfigure(json!({"auth": {"overlapSeconds": 5}}));
    env.put_secret("mine", "key", awkward);
    expect(&cache, "default", &[awkward], &[&every_byte]);
    let rotation = [(WATCH, "Secret mine modified"), (SETTINGS, ".passwordHashes"), (EVENT, "PasswordChanged")];
    Trace::wait_for(&env, "shop", &rotation);
    let mut by_uri = redis::Client::open(env.secret_text("shop-redis", "uri")).unwrap().get_connection().unwrap();
    cmd("SET").arg("a").arg(1).exec(&mut by_uri).unwrap();

    env.put_secret("mine", "key", b"");
    assert!(cache.wait_for_reason("Degraded", "PasswordUnavailable").contains("Secret mine"));
    expect(&cache, "default", &[awkward], &[b""]);

    cache.reconfigure(json!({"auth": null}));
    expect(&cache, "default", &[&generated, awkward], &[&every_byte]);
    assert_eq!((cache.pod_instances(), syncs()), (before, synced));
    writer.finish().assert_nothing_lost(&cache);
}

#[test]
fn users_are_added_changed_and_removed_with_no_restart() {
    let env = TestEnv::shared();
    env.put_secret("reports", "password", b"of-reports");
    let (reports, all) = (user("reports", "~reports:* +@read"), user("all", "~* &* +@all"));
    let cache = RedisCluster::create(&env, "shop", json!({"replicas": 2, "users": [reports, all]}));
    assert!(cache.wait_for_reason("Ready", "PasswordUnavailable").contains("spec.users[all]"));
    env.put_secret("all", "password", b"of-all");
    cache.wait_ready();
    let (primary, before) = (cache.primary(), cache.pod_instances());
    let address = (env.service_address(&cache.base), 6379).into();
    let options = WriterOptions::default();
    let writer = Writer::with_connector(&env.lab, options, move || connect(address, "all", b"of-all", options.timeout));

    let mut reader = log_in(&cache, &primary, "reports", b"of-reports").unwrap();
    let answers = ["GET reports:a", "GET a", "SET reports:a 1"].map(|command| refusal(&mut reader, command));
    assert_eq!(answers, [None, Some("NOPERM".into()), Some("NOPERM".into())]);
    let mut mighty = log_in(&cache, &primary, "all", b"of-all").unwrap();
    for command in ["REPLICAOF NO ONE", "CLIENT UNPAUSE", "CONFIG SET hz 20", "ACL SETUSER all +@all", "SYNC"] {
        assert_eq!(refusal(&mut mighty, command).as_deref(), Some("NOPERM"), "{command}");
    }

    cache.change(json!({"users": [user("reports", "~* +teleport"), all]}));
    let message = cache.wait_for_reason("Ready", "UserRefused");
    assert!(message.contains("spec.users[reports]") && message.contains("'+teleport': Unknown command"), "{message}");
    assert_eq!(refusal(&mut reader, "GET reports:a"), None);
    cache.reconfigure(json!({"users": [user("reports", "~* +@read"), all]}));
    assert_eq!(refusal(&mut reader, "GET a"), None);

    env.put_secret("reports", "password", b"newer");
    expect(&cache, "reports", &[b"newer", b"of-reports"], &[b"of-all"]);
    env.kubectl(&["delete", "secret", "reports"]);
    cache.wait_for_reason("Ready", "PasswordUnavailable");
    expect(&cache, "reports", &[b"newer"], &[b""]);

    // The writer keeps a connection that says READONLY, so the old primary must close those of every user.
    cache.reconfigure(json!({"users": [all]}));
    assert_eq!(refusal(&mut reader, "GET a").as_deref(), Some("closed"));
    expect(&cache, "reports", &[], &[b"newer", b"of-reports"]);
    cache.switch_to(&cache.replicas()[0]);
    assert_eq!(cache.pod_instances(), before);
    writer.finish().assert_nothing_lost(&cache);
    let shown = cache.try_get().unwrap().to_string() + &operator::logs_about(&env.namespace);
    assert!(!shown.contains("of-all") && !shown.contains("of-reports"));
}

#[test]
fn a_restarted_container_has_the_newest_users_from_its_first_client_on() {
    let env = TestEnv::shared();
    ["gone", "added"].into_iter().for_each(|name| env.put_secret(name, "password", b"secret"));
    let spec = json!({"engine": "redis", "replicas": 1, "users": [user("gone", "+info")]});
    let cache = RedisCluster::ready(&env, "shop", spec);
    let pod = cache.pod(0);
    let (address, run) = ((env.pod_address(&pod).unwrap(), 6379).into(), cache.info(&pod, "run_id"));
    // The mounted Secret is now out of date.
    cache.reconfigure(json!({"users": [user("added", "+info")]}));
    cache.agent(&pod).kill().unwrap();

    let attempt = |name| connect(address, name, b"secret", Duration::from_secs(20));
    eventually("the next engine", || {
        // No pause between attempts, so that this is the restarted engine's first client.
        let runs = (0..2000).filter_map(|_| {
            assert!(attempt("gone").is_err(), "the removed user is back");
            let mut client = attempt("added").inspect_err(|error| assert!(!is_refusal(error), "{error}")).ok()?;
            cmd("INFO").arg("server").query::<String>(&mut client).ok()
        });
        ensure!({ runs }.any(|info| !info.contains(&run)));
        Ok(())
    });
}
