//! Which old resource a manifest is an update of, and what follows from it.

use crate::{RunResult, Workdir, manifest};

fn update(old: &[String], new: &str, options: &[&str]) -> RunResult {
    let workdir = Workdir::new();
    workdir.put("old/all.yaml", old.join("---\n")).put("new.yaml", new);
    workdir.lint(&[&["new.yaml", "--against", "old"], options].concat())
}

#[test]
fn the_namespace_decides_between_namesakes() {
    let old = [manifest("name: shop, namespace: a", "engine: redis"), manifest("name: shop, namespace: b", "")];
    let anywhere = manifest("name: shop", "");
    update(&old, &manifest("name: shop, namespace: a", ""), &[]).expect(1, "engine cannot be changed");
    update(&old, &manifest("name: shop, namespace: c", ""), &[]).expect(0, "1 resource checked: 0 errors");
    update(&old, &anywhere, &["-n", "b"]).expect(0, "1 resource checked (1 update): 0 errors");
    update(&old, &anywhere, &[]).expect(1, "could be an update of old/all.yaml:1 or of old/all.yaml:6");
    update(&old[..1], &anywhere, &[]).expect(1, "engine cannot be changed");
    update(&old[..1], &anywhere.replace("RedisCluster", "Memcached"), &[]).expect(0, "1 resource checked: 0 errors");
}

#[test]
fn the_status_tells_which_version_holds_the_data() {
    let old = manifest("name: shop", "engine: redis, fromANewerOperator: 1") + "status: {engineVersion: 8.8.0}\n";
    update(&[old], &manifest("name: shop", "engine: redis, version: '7.0'"), &[]).expect(1, "cannot read the data");
}

#[test]
fn an_old_fault_blocks_no_update() {
    let old = [manifest("name: shop", "config: {port: 1}")];
    update(&old, &old[0], &[]).expect(0, "0 errors, 0 warnings");
    update(&old, &manifest("name: shop", "config: {port: 1}, replicas: 2"), &[])
        .expect(0, "warning: spec.config[port]");
    update(&[manifest("name: shop", "engine: Redis")], &manifest("name: shop", ""), &[]).expect(0, "is checked as new");
}

#[test]
fn old_resources_that_cannot_be_read_stop_the_run() {
    let good = manifest("name: shop", "");
    update(&[format!("{good}\tx: 1\n")], &good, &[]).expect(2, "--against old/all.yaml:5: is indented with a tab");
    Workdir::new().put("new.yaml", good).lint(&["new.yaml", "--against", "absent"]).expect(2, "absent: cannot be read");
}
