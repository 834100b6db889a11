//! The operator's webhooks. Only an [exclusive](crate::TestEnv::exclusive) test may disturb them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{Resource, TestEnv, api, eventually, operator};

pub const CRD: &str = "memcacheds.cache.larder.dev";
pub const EXPIRY: &str = r#"larder_certificate_expiry_timestamp_seconds{certificate="webhook"}"#;

/// The CA in this Secret, and the `caBundle` of the validating and of the conversion webhook, all as PEM.
pub fn ca_bundles(secret: &str) -> Result<(String, [String; 2])> {
    let field = |kind, name, path| -> Result<String> {
        let encoded = operator::kubectl(&["get", kind, name, &format!("--output=jsonpath={{{path}}}")])?;
        Ok(String::from_utf8(BASE64_STANDARD.decode(encoded)?)?)
    };
    let validation = field("validatingwebhookconfiguration", "larder", ".webhooks[0].clientConfig.caBundle")?;
    let conversion = field("crd", CRD, ".spec.conversion.webhook.clientConfig.caBundle")?;
    Ok((field("secret", secret, r".data.ca\.crt")?, [validation, conversion]))
}

/// A Memcached in the shape of the Operator SDK's sample.
pub fn sample(name: &str, size: u32) -> Value {
    json!({"apiVersion": "cache.larder.dev/v1alpha1", "kind": "Memcached", "metadata": {"name": name}, "spec": {"size": size}})
}

/// Fails unless the validating webhook refuses a bad spec.
pub fn check_refuses(namespace: &str) -> Result<()> {
    let bad = Resource::manifest("RedisCluster", "probe", json!({"config": {"port": 1}}));
    let answer = api::apply(namespace, &bad, true);
    ensure!(answer.as_ref().is_err_and(|error| error.to_string().contains("Larder manages")), "{answer:?}");
    Ok(())
}

/// Until this is dropped, the webhooks' Service has no endpoints. The operator keeps running.
pub struct Outage(());

fn select(extra: Value) -> Result<String> {
    let patch = json!({"spec": {"selector": {"outage": extra}}}).to_string();
    operator::kubectl(&["patch", "service", "larder-webhook", "--type=merge", "--patch", &patch])
}

impl Outage {
    pub fn begin(env: &TestEnv) -> Self {
        select(json!("yes")).unwrap();
        eventually("the webhook to be unreachable", || {
            ensure!(check_refuses(&env.namespace).is_err(), "it still answers");
            Ok(())
        });
        Self(())
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        let _ = select(Value::Null);
    }
}

/// Applies a changed `v1alpha1` Memcached in a loop. Each apply calls both webhooks.
pub struct ApplyLoop {
    stop: Arc<AtomicBool>,
    thread: JoinHandle<(u32, Vec<String>)>,
}

impl ApplyLoop {
    pub fn start(env: &TestEnv) -> Self {
        let (stop, namespace) = (Arc::new(AtomicBool::new(false)), env.namespace.clone());
        let stopped = Arc::downgrade(&stop);
        let thread = thread::spawn(move || {
            let (mut applies, mut failures) = (0, Vec::new());
            // Makes more than ten applies, even if the disruption under test ends sooner.
            while stopped.upgrade().is_some_and(|stop| applies <= 10 || !stop.load(Ordering::Relaxed)) {
                let mut pages = sample("busy", 2 + applies % 2);
                pages["metadata"]["annotations"] = json!({"cache.larder.dev/paused": "true"});
                failures.extend(api::apply(&namespace, &pages, false).err().map(|error| error.to_string()));
                applies += 1;
                thread::sleep(Duration::from_millis(50));
            }
            (applies, failures)
        });
        Self { stop, thread }
    }

    #[track_caller]
    pub fn assert_none_failed(self) {
        self.stop.store(true, Ordering::Relaxed);
        let (applies, failures) = self.thread.join().unwrap();
        assert!(applies > 10 && failures.is_empty(), "{} of {applies} failed: {:?}", failures.len(), failures.first());
    }
}
