//! Applications that use the usual cluster clients, at their defaults.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Stdio},
    sync::{Arc, Mutex},
    thread,
};

use anyhow::ensure;
use larder_e2e::{ShardedCluster, TestEnv, eventually};
use larder_lab::ClientLibrary;
use redis::cluster::cluster_pipe;
use serde_json::json;

struct Application {
    library: ClientLibrary,
    process: Child,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Application {
    fn start(library: ClientLibrary, uri: &str) -> Self {
        let mut process = library.application().unwrap().env("URI", uri).stdout(Stdio::piped()).spawn().unwrap();
        let (output, lines) = (BufReader::new(process.stdout.take().unwrap()), Arc::new(Mutex::new(Vec::new())));
        let shared = lines.clone();
        thread::spawn(move || output.lines().map_while(Result::ok).for_each(|line| shared.lock().unwrap().push(line)));
        Self { library, process, lines }
    }

    /// Waits for so many writes in a row that every shard has got some, and for messages among them.
    #[track_caller]
    fn assert_goes_on(&self, after: &str) {
        let start = self.lines.lock().unwrap().len();
        eventually(&format!("{:?} to go on after {after}", self.library), || {
            let lines = &self.lines.lock().unwrap()[start..];
            let since_failure = || lines.iter().rev().take_while(|line| !line.starts_with("failed"));
            let counts = ["wrote", "heard"].map(|word| since_failure().filter(|it| it.starts_with(word)).count());
            let failure = lines.iter().rfind(|line| line.starts_with("failed"));
            ensure!(counts.iter().all(|count| *count >= 50), "it wrote and heard {counts:?} since {failure:?}");
            Ok(())
        });
    }

    fn printed(&self, word: &str) -> Vec<String> {
        self.lines.lock().unwrap().iter().filter_map(|line| Some(line.strip_prefix(word)?.trim().into())).collect()
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
#[ignore = "slow: it builds four applications, and restarts every pod"]
fn lettuce_ioredis_go_redis_and_redis_py_go_on_through_a_rollout_and_a_scale_in() {
    let env = TestEnv::exclusive();
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 3, "replicas": 2}));
    let applications = ClientLibrary::ALL.map(|it| Application::start(it, &env.secret_text(&cache.base, "uri")));
    let all_go_on = |after| applications.iter().for_each(|application| application.assert_goes_on(after));
    all_go_on("its start");

    let pods = cache.pod_instances();
    cache.annotate("restart", Some("1"));
    cache.wait_replaced(&pods);
    all_go_on("a rollout");

    cache.change(json!({"shards": 1}));
    cache.assert_healthy(1);
    all_go_on("a scale-in");

    for application in &applications {
        let (keys, failures, mut lookups) =
            (application.printed("wrote"), application.printed("failed"), cluster_pipe());
        keys.iter().for_each(|key| _ = lookups.exists(key));
        assert!(!lookups.query::<Vec<bool>>(&mut cache.client()).unwrap().contains(&false));
        println!(
            "{:?}: {} writes, {} errors, such as {:?}",
            application.library,
            keys.len(),
            failures.len(),
            failures.first()
        );
    }
}
