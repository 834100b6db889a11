//! `cargo xtask bench backup`: the memory that a backup and a restore add to the agent's, at two sizes of data.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use larder_e2e::{RedisCluster, S3, TestEnv};
use larder_lab::Run;
use serde_json::json;

const TARGET_MIB: f64 = 32.0;

/// The private memory of all the agent's processes in this pod, in MiB.
fn private_memory(env: &TestEnv, pod: &str) -> f64 {
    let processes = env.lab.pod_processes(&env.namespace, pod, "larder-agent").unwrap();
    processes.iter().filter_map(|found| found.process.private_bytes()).sum::<u64>() as f64 / f64::from(1 << 20)
}

/// The peak of that memory while `work` runs, and the seconds that `work` took.
fn peak(env: &TestEnv, pod: &str, work: impl FnOnce()) -> (f64, f64) {
    let (done, started) = (AtomicBool::new(false), Instant::now());
    thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let samples = std::iter::repeat_with(|| {
                thread::sleep(Duration::from_millis(10));
                private_memory(env, pod)
            });
            samples.take_while(|_| !done.load(Ordering::Relaxed)).fold(0.0, f64::max)
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
        (sampler.join().unwrap(), started.elapsed().as_secs_f64())
    })
}

fn main() {
    let env = TestEnv::exclusive();
    let (s3, resources) = (S3::start(&env), json!({"limits": {"memory": "2Gi"}}));
    println!(
        "| Data | Extra memory in a backup | Backup time | Extra memory in a restore | Restore time, until `Ready` |\n|---|---|---|---|---|"
    );
    let mut most: f64 = 0.0;
    for megabytes in [100, 1000] {
        let name = format!("mb{megabytes}");
        let cache = RedisCluster::ready(
            &env,
            &name,
            json!({"replicas": 2, "resources": resources, "backup": {"store": s3.store("")}}),
        );
        cache.fill_megabytes(megabytes);
        let replica = cache.replicas().remove(0);
        let idle = private_memory(&env, &replica);
        let (backup, backup_time) =
            peak(&env, &replica, || drop(env.plugin(&["backup", &name, "--backup-name", &name]).read().unwrap()));
        assert_eq!(env.get("redisbackup", &name)["status"]["pod"], replica);
        cache.delete();
        let spec = json!({"replicas": 1, "resources": resources, "restore": {"backupName": name}});
        let copy = RedisCluster::create(&env, "copy", spec);
        let (restore, restore_time) = peak(&env, &copy.pod(0), || copy.wait_ready());
        assert_eq!(redis::cmd("DBSIZE").query(&mut copy.client()), Ok(megabytes * 10));
        copy.delete();
        let (backup, restore) = (backup - idle, restore - idle);
        println!("| {megabytes} MB | {backup:.1} MiB | {backup_time:.1} s | {restore:.1} MiB | {restore_time:.1} s |");
        most = most.max(backup);
    }
    println!("\nA backup takes {:.0}% of the {TARGET_MIB} MiB that it is allowed.", most / TARGET_MIB * 100.0);
}
