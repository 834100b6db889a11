//! Fleets of simulated clusters. Each has 50 caches, and an OLM that upgrades at once.

use std::{
    collections::BTreeMap,
    fs,
    process::Stdio,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{fleet_command, serve};

const CACHES: usize = 50;

#[derive(Default)]
struct Member {
    source: Option<Value>,
    subscription: Option<Value>,
    /// The upgrade leaves its operator in a crash loop.
    breaks: bool,
    requests: usize,
}

impl Member {
    fn respond(&mut self, request: &str, body: Value) -> Value {
        self.requests += 1;
        match body["kind"].as_str() {
            Some("CatalogSource") => self.source = Some(body),
            Some("Subscription") => self.subscription = Some(body),
            _ => {}
        }
        let with_status =
            |object: &Value, status| json!({"metadata": object["metadata"], "spec": object["spec"], "status": status});
        let (ready, csv) = (
            json!([{"type": "Ready", "status": "True", "reason": "", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]),
            "larder.v1.0.0",
        );
        let pod = |image: &Value, state: Value| {
            json!({"metadata": {"name": "pod"}, "status": {"conditions": ready, "containerStatuses": [state]},
                "spec": {"containers": [{"image": image, "ports": [{"name": "http", "containerPort": 8080}]}]}})
        };
        let crashing = json!({"restartCount": 3, "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
        let (source, subscription) = (self.source.iter(), self.subscription.iter());
        let items: Vec<Value> = match request.split(['?', ' ']).nth(1).and_then(|path| path.rsplit('/').next()).unwrap()
        {
            "pods" if request.contains("catalogSource") => {
                source.map(|it| pod(&it["spec"]["image"], json!({}))).collect()
            }
            "pods" => {
                subscription.map(|_| pod(&json!(""), if self.breaks { crashing.clone() } else { json!({}) })).collect()
            }
            "catalogsources" => {
                source.map(|it| with_status(it, json!({"connectionState": {"lastObservedState": "READY"}}))).collect()
            }
            "subscriptions" => {
                subscription.map(|it| with_status(it, json!({"installedCSV": csv, "currentCSV": csv}))).collect()
            }
            "clusterserviceversions" => subscription
                .map(|_| json!({"metadata": {"name": csv}, "spec": {}, "status": {"phase": "Succeeded"}}))
                .collect(),
            "redisclusters" => (0..CACHES)
                .map(|it| json!({"metadata": {"name": it.to_string()}, "status": {"conditions": ready}}))
                .collect(),
            _ => Vec::new(),
        };
        json!({"items": items})
    }
}

struct Fleet {
    url: String,
    members: Arc<Mutex<BTreeMap<usize, Member>>>,
}

struct Run {
    output: String,
    succeeded: bool,
    time: Duration,
    peak_kibibytes: u64,
}

impl Fleet {
    /// The first tenth of the clusters are the first ring.
    fn new(size: usize) -> Self {
        let members = Arc::new(Mutex::new(BTreeMap::from_iter((0..size).map(|number| (number, Member::default())))));
        let shared = members.clone();
        let url = serve(move |request, body| {
            let number = request.split('/').nth(1).unwrap().parse().unwrap();
            shared.lock().unwrap().get_mut(&number).unwrap().respond(request, body)
        });
        Self { url, members }
    }

    fn each<T>(&self, read: impl FnMut(&mut Member) -> T) -> Vec<T> {
        self.members.lock().unwrap().values_mut().map(read).collect()
    }

    fn run(&self, command: &str) -> Run {
        let size = self.each(|_| ()).len();
        let cluster = |it: usize| json!({"context": it.to_string(), "labels": {"first": (it < size / 10).to_string()}});
        let rings = json!([{"name": "first", "selector": {"matchLabels": {"first": "true"}}, "soak": "0s"},
            {"name": "rest", "selector": {}, "soak": "0s"}]);
        let file = json!({"clusters": Vec::from_iter((0..size).map(cluster)), "rings": rings});
        let (mut plugin, directory) = fleet_command(file, |context| format!("{}/{context}", self.url));
        let (log, started) = (directory.path().join("log"), Instant::now());
        let output = fs::File::create(&log).unwrap();
        let mut child =
            plugin.arg(command).stdout(Stdio::from(output.try_clone().unwrap())).stderr(output).spawn().unwrap();
        let mut peak_kibibytes = 0;
        while child.try_wait().unwrap().is_none() {
            let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
            let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1);
            peak_kibibytes = peak.and_then(|number| number.parse().ok()).unwrap_or(peak_kibibytes);
            thread::sleep(Duration::from_millis(2));
        }
        let (time, succeeded) = (started.elapsed(), child.wait().unwrap().success());
        Run { output: fs::read_to_string(log).unwrap(), succeeded, time, peak_kibibytes }
    }
}

#[test]
fn one_failure_in_the_first_ring_of_100_clusters_spares_the_other_ring() {
    let fleet = Fleet::new(100);
    fleet.members.lock().unwrap().get_mut(&7).unwrap().breaks = true;
    let Run { output, succeeded, .. } = fleet.run("rollout");
    assert!(
        !succeeded && output.contains("stopped in ring first") && output.contains("7: the operator cannot start"),
        "{output}"
    );
    assert_eq!(fleet.each(|member| member.requests)[10..], [0; 90]);

    fleet.each(|member| member.breaks = false);
    assert!(fleet.run("rollout").succeeded);
    assert_eq!(fleet.run("status").output.matches("50/50  done").count(), 100);
}

/// It also prints the time and the memory, which `--nocapture` shows.
#[test]
fn each_cluster_gets_as_many_requests_in_a_fleet_of_100_as_in_one_of_10() {
    let fleets = [10, 100].map(Fleet::new);
    for command in ["rollout", "status"] {
        let [small, large] = fleets.each_ref().map(|fleet| fleet.run(command));
        assert!(small.succeeded && large.succeeded, "{}", large.output);
        let [few, many] = fleets.each_ref().map(|fleet| fleet.each(|member| std::mem::take(&mut member.requests)));
        assert_eq!(many, [few[0]; 100]);
        let [a, b] = [&small, &large].map(|run| (run.time.as_secs_f64(), run.peak_kibibytes as f64 / 1024.0));
        println!(
            "{command}: {:.2} s and {:.1} MiB with 10 clusters, {:.2} s and {:.1} MiB with 100",
            a.0, a.1, b.0, b.1
        );
        println!("{command}: {:.1} times the time, and {:.1} times the memory", b.0 / a.0, b.1 / a.1);
    }
}
