//! One test's environment: a namespace of its own in the lab, and a lock that says whether it shares the lab.

use std::{
    net::IpAddr,
    process::Command,
    sync::{Once, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
    time::{Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use larder_lab::{Lab, NODES, Run};
use larder_telemetry::LogLine;
use serde_json::{Value, json};

use crate::{api, eventually, items, operator, text, webhook};

static LAB: RwLock<()> = RwLock::new(());

enum LabLock {
    Shared { _guard: RwLockReadGuard<'static, ()> },
    Exclusive { _guard: RwLockWriteGuard<'static, ()> },
    Unlocked,
    OtherLab,
}

pub struct TestEnv {
    pub lab: Lab,
    pub namespace: String,
    started: Instant,
    lock: LabLock,
}

impl TestEnv {
    /// For a test that touches only its own namespace. Several run at once.
    pub fn shared() -> Self {
        Self::new(LabLock::Shared { _guard: LAB.read().unwrap_or_else(PoisonError::into_inner) })
    }

    /// For a test that disturbs nodes, the API server or the operator. It runs alone, and all three are restored when
    /// it ends.
    pub fn exclusive() -> Self {
        Self::new(LabLock::Exclusive { _guard: LAB.write().unwrap_or_else(PoisonError::into_inner) })
    }

    /// Takes no lock: for a test's second namespace, or for a test that has a lab of its own.
    pub fn unlocked() -> Self {
        Self::new(LabLock::Unlocked)
    }

    /// For a namespace in another lab. Its pods and Services can be reached only from [`inside`](Self::inside).
    pub fn in_other_lab(lab: Lab) -> Self {
        Self::create(lab, LabLock::OtherLab)
    }

    /// Runs `work` on the network of this lab. Connections that it opens stay there.
    #[track_caller]
    pub fn inside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.lab.on_control_plane(work).unwrap()
    }

    fn new(lock: LabLock) -> Self {
        Self::create(Lab::from_env().unwrap(), lock)
    }

    fn create(lab: Lab, lock: LabLock) -> Self {
        crate::panic_log::record_panics();
        let unique = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() % (1 << 44);
        let env = Self { lab, namespace: format!("test-{unique:x}"), started: Instant::now(), lock };
        if matches!(env.lock, LabLock::OtherLab) {
            api::redirect(&env.namespace, env.lab.tunnelled_kubeconfig().unwrap()).unwrap();
        }
        // Every pod of every test must pass the `restricted` Pod Security level.
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        env.apply(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": env.namespace, "labels": labels}}),
        );
        // The webhook's Service gets its endpoints a moment after the install has finished.
        static WEBHOOK: Once = Once::new();
        if !matches!(env.lock, LabLock::Unlocked | LabLock::OtherLab) {
            WEBHOOK.call_once(|| eventually("the webhook", || webhook::check_refuses(&env.namespace)));
        }
        env
    }

    fn bare_kubectl(&self) -> Command {
        if matches!(self.lock, LabLock::OtherLab) {
            self.lab.command("kubectl").unwrap()
        } else {
            Command::new("kubectl")
        }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut kubectl = self.bare_kubectl();
        kubectl.args(["--namespace", &self.namespace]).args(arguments);
        kubectl
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.command(arguments).read().unwrap()
    }

    /// `kubectl larder`, in this namespace.
    pub fn plugin(&self, arguments: &[&str]) -> Command {
        let mut kubectl = self.bare_kubectl();
        kubectl.args(["larder", "--namespace", &self.namespace]).args(arguments);
        kubectl
    }

    /// The `--since` flag for `kubectl larder trace`, which leaves out the logs of earlier tests. It allows for a slow start of the plugin.
    pub fn since_start(&self) -> String {
        format!("--since={}s", self.started.elapsed().as_secs() + 10)
    }

    pub fn try_apply(&self, object: &Value) -> Result<String> {
        self.command(&["apply", "-f", "-"]).feed(&object.to_string())
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) {
        self.try_apply(object).unwrap();
    }

    pub fn server_apply(&self, resource: &Value) -> Result<Value> {
        api::apply(&self.namespace, resource, false)
    }

    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) {
        self.kubectl(&["patch", kind, name, "--type=merge", "--patch", &patch.to_string()]);
    }

    pub fn try_get(&self, kind: &str, name: &str) -> Result<Value> {
        api::get(&self.namespace, kind, name)
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.try_get(kind, name).unwrap()
    }

    #[track_caller]
    pub fn list(&self, kind: &str, selector: &str) -> Vec<Value> {
        api::list(&self.namespace, kind, selector).unwrap()
    }

    /// Waits until the object has this value at a JSON pointer. `null` is for a field that is absent.
    #[track_caller]
    pub fn wait_for_field(&self, kind: &str, name: &str, pointer: &str, wanted: &Value) {
        eventually(&format!("{kind} {name} to have {wanted} at {pointer}"), || {
            let found = self.try_get(kind, name)?.pointer(pointer).cloned().unwrap_or_default();
            ensure!(found == *wanted, "it has {found}");
            Ok(())
        });
    }

    pub fn put_secret(&self, name: &str, key: &str, bytes: &[u8]) {
        self.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": {key: BASE64_STANDARD.encode(bytes)}}));
    }

    #[track_caller]
    pub fn secret(&self, name: &str, key: &str) -> Vec<u8> {
        BASE64_STANDARD.decode(text(&self.get("secret", name)["data"][key])).unwrap()
    }

    #[track_caller]
    pub fn secret_text(&self, name: &str, key: &str) -> String {
        String::from_utf8(self.secret(name, key)).unwrap()
    }

    #[track_caller]
    pub fn service_address(&self, name: &str) -> IpAddr {
        text(&self.get("service", name)["spec"]["clusterIP"]).parse().unwrap()
    }

    pub fn pod_address(&self, pod: &str) -> Result<IpAddr> {
        Ok(self.try_get("pod", pod)?["status"]["podIP"].as_str().unwrap_or_default().parse()?)
    }

    #[track_caller]
    pub fn node_of(&self, pod: &str) -> u8 {
        crate::node_number(&self.get("pod", pod))
    }

    /// The pods that a Service sends traffic to, in order.
    pub fn endpoints(&self, service: &str) -> Vec<String> {
        let slices = self.list("endpointslice", &format!("kubernetes.io/service-name={service}"));
        let ready =
            slices.iter().flat_map(|slice| items(&slice["endpoints"])).filter(|it| it["conditions"]["ready"] == true);
        let mut pods: Vec<String> = ready.map(|endpoint| text(&endpoint["targetRef"]["name"])).collect();
        pods.sort();
        pods
    }

    #[track_caller]
    pub fn drain(&self, node: u8, pods: &str) {
        self.kubectl(&[
            "drain",
            &format!("node{node}"),
            "--delete-emptydir-data",
            "--timeout=120s",
            "--pod-selector",
            pods,
        ]);
    }

    /// Adds the quota `none`, which keeps any further pod from being created.
    pub fn forbid_new_pods(&self) {
        let spec = json!({"hard": {"pods": 0}});
        self.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": spec}));
        self.wait_for_field("resourcequota", "none", "/status/hard/pods", &json!("0"));
    }

    pub fn cut_for(&self, node: u8, time: std::time::Duration) {
        self.lab.cut(node).unwrap();
        std::thread::sleep(time);
        self.lab.heal(node).unwrap();
    }

    /// Requests an eviction, as a drain does. Returns whether the disruption budget allowed it.
    pub fn evict(&self, pod: &str) -> bool {
        let path = format!("/api/v1/namespaces/{}/pods/{pod}/eviction", self.namespace);
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        let answer = self.command(&["create", "--raw", &path, "-f", "-"]).feed(&eviction.to_string());
        answer.inspect_err(|error| assert!(error.to_string().contains("disruption budget"), "{error}")).is_ok()
    }

    /// The disruption budget learns of ready pods a moment after the resource's status does.
    #[track_caller]
    pub fn evict_when_allowed(&self, pod: &str) {
        eventually(&format!("the eviction of {pod} to be allowed"), || {
            ensure!(self.evict(pod), "the disruption budget refuses it");
            Ok(())
        });
    }

    /// The writes that the operator has sent to this namespace so far, from the API server's audit log.
    pub fn operator_writes(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.lab.audit_log()).unwrap();
        log.lines().filter(|line| line.contains(&self.namespace)).filter_map(operator::audited_write).collect()
    }

    fn print_diagnostics(&self) {
        let show = |arguments: &[&str]| {
            self.command(arguments).arg("--request-timeout=10s").read().unwrap_or_else(|error| error.to_string())
        };
        println!("{}", show(&["get", "larder,pods,pvc", "--output=wide"]));
        println!(
            "{}",
            show(&["events"])
                .lines()
                .filter(|line| !line.contains(" Pod/") || line.contains("Warning"))
                .collect::<Vec<_>>()
                .join("\n")
        );
        let logs = show(&["logs", "--selector=cache.larder.dev/kind", "--prefix", "--tail=50", "--ignore-errors"]);
        for text in logs.lines() {
            let short = |line: LogLine| format!("{:.3} {} {}", line.timestamp, line.text("pod"), line.message);
            println!("{}", LogLine::parse(text).map_or(text.into(), short));
        }
        let trace = self.plugin(&["trace", &self.since_start(), "--request-timeout=10s"]).read();
        println!("{}", trace.unwrap_or_else(|error| error.to_string()));
    }
}

impl Drop for TestEnv {
    fn drop(&mut self) {
        let exclusive = matches!(self.lock, LabLock::Exclusive { .. });
        if exclusive {
            let _ = NODES.into_iter().try_for_each(|node| self.lab.heal(node)).and(self.lab.start_api_server());
        }
        if std::thread::panicking() {
            self.print_diagnostics();
        }
        // Delete the caches first: a primary whose resource still exists waits for a successor before it stops.
        let _ = self.command(&["delete", "larder", "--all", "--wait=false"]).read();
        let _ = self.command(&["delete", "namespace", &self.namespace, "--wait=false"]).read();
        if exclusive {
            let restored = operator::restore();
            assert!(restored.is_ok() || std::thread::panicking(), "the lab was not restored: {restored:?}");
        }
    }
}
