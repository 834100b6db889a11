//! Two labs with a slow network between them, for a cache and its standby.

use std::{
    fs,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use anyhow::ensure;
use larder_lab::{Lab, Run, Wan};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{RedisCluster, TestEnv, eventually, webhook};

/// In each direction.
const DELAY: Duration = Duration::from_millis(50);
const CONTEXTS: [&str; 2] = ["near", "far"];

pub struct TwoClusters {
    /// The test runs on the network of the first.
    pub sides: [TestEnv; 2],
    pub wan: Wan,
    kubeconfig: NamedTempFile,
}

impl TwoClusters {
    /// The second lab has the name of the first, followed by `-2`.
    pub fn connect() -> Self {
        let near = TestEnv::unlocked();
        let far = TestEnv::in_other_lab(Lab::named(&format!("{}-2", near.lab.name())).unwrap());
        let (wan, sides) = (Wan::connect([&near.lab, &far.lab], DELAY).unwrap(), [near, far]);
        let mut merged = json!({"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []});
        for (env, name) in sides.iter().zip(CONTEXTS) {
            let own = env.lab.tunnelled_kubeconfig().unwrap();
            let context = json!({"cluster": name, "user": name, "namespace": env.namespace});
            for (key, value) in
                [("cluster", &own["clusters"][0]["cluster"]), ("user", &own["users"][0]["user"]), ("context", &context)]
            {
                merged[format!("{key}s")].as_array_mut().unwrap().push(json!({"name": name, key: value}));
            }
            eventually("the webhook", || webhook::check_refuses(&env.namespace));
        }
        let kubeconfig = NamedTempFile::new().unwrap();
        fs::write(&kubeconfig, merged.to_string()).unwrap();
        Self { sides, wan, kubeconfig }
    }

    /// `kubectl larder standby`, on one side.
    pub fn plugin(&self, side: usize, arguments: &[&str]) -> Command {
        let mut kubectl = Command::new("kubectl");
        kubectl.args(["larder", "standby"]).args(arguments).args([
            "--timeout-seconds=240",
            "--context",
            CONTEXTS[side],
        ]);
        kubectl.arg("--kubeconfig").arg(self.kubeconfig.path());
        kubectl
    }

    /// The same, for a command that concerns both sides.
    pub fn plugin_for_both(&self, side: usize, arguments: &[&str]) -> Command {
        let mut kubectl = self.plugin(side, arguments);
        kubectl.args(["--peer-context", CONTEXTS[1 - side], "--peer-namespace", &self.sides[1 - side].namespace]);
        kubectl
    }

    /// Gives an address to each load balancer that appears while `work` runs.
    pub fn with_load_balancers<T>(&self, work: impl FnOnce() -> T) -> T {
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    self.sides
                        .iter()
                        .zip(&self.wan.gateways)
                        .for_each(|(env, gateway)| env.provide_load_balancers(gateway, 1));
                    thread::sleep(Duration::from_millis(200));
                }
            });
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            is_done.store(true, Ordering::Relaxed);
            result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Gives the cache of this name on the first side a standby, with the plugin.
    #[track_caller]
    pub fn create_standby(&self, name: &str) -> [RedisCluster<'_>; 2] {
        self.with_load_balancers(|| self.plugin_for_both(0, &["create", name]).read()).unwrap();
        let caches = self.sides.each_ref().map(|env| RedisCluster::existing(env, name));
        caches.iter().for_each(|cache| cache.wait_ready());
        caches
    }
}

impl RedisCluster<'_> {
    #[track_caller]
    pub fn standby_status(&self) -> Value {
        self.status()["standby"].take()
    }

    /// Waits until this side has the role, all its pods, and a standby that is in sync.
    #[track_caller]
    pub fn wait_in_sync_as(&self, role: &str) {
        eventually(&format!("{} to be a {role} that is in sync", self.id()), || {
            let (status, condition) = (self.standby_status(), self.condition("StandbyInSync")?);
            ensure!(status["role"] == role && condition["reason"] == "InSync", "{status} {condition}");
            self.check_ready()
        });
    }
}
