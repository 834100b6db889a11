//! The gates that start a lab. Each test has another lab of its own, for the registry.

use std::{path::Path, thread, time::Duration};

use larder_e2e::{
    Publisher, TestEnv, operator,
    publisher::{broken_programs, programs},
};
use larder_lab::{Lab, Run};

use crate::pipeline::assert_refused;

#[test]
#[ignore = "it starts a lab of its own"]
fn the_upgrade_gate_passes_from_a_release_of_this_build_unless_a_pod_restarts() {
    let env = TestEnv::unlocked();
    let publisher = Publisher::new(&env, "scratch");
    publisher.release("0.0.1");
    let gate = || publisher.task(&["gate", "upgrade", "0.0.1", "--debug"]).read();
    gate().unwrap();

    let lab = Lab::named("upgrade").unwrap();
    let kubectl = |arguments: &[&str]| lab.command("kubectl")?.args(arguments).read();
    thread::scope(|scope| {
        let disturbed = scope.spawn(gate);
        // Helm stores this as it begins the upgrade.
        let revision = ["get", "--namespace", operator::NAMESPACE, "secret", "sh.helm.release.v1.larder.v2"];
        while !disturbed.is_finished() && kubectl(&revision).is_err() {
            thread::sleep(Duration::from_millis(500));
        }
        let deleted = kubectl(&["delete", "pods", "--all-namespaces", "--selector=cache.larder.dev/name=pages"]);
        assert_refused(disturbed.join().unwrap(), "a cache pod has restarted");
        deleted.unwrap();
    });
}

#[test]
#[ignore = "it starts a lab of its own, three times"]
fn the_canary_gate_passes_this_build_and_stops_an_operator_that_cannot_start() {
    let env = TestEnv::unlocked();
    let publisher = Publisher::new(&env, "scratch");
    publisher.release("0.0.1");
    let gate = |from: &[&str], candidate: &Path| {
        publisher.task(&[&["gate", "canary", "--soak=45s"], from].concat()).arg("--programs").arg(candidate).read()
    };
    for from in [&["0.0.1"][..], &[]] {
        let said = gate(from, &programs()).unwrap();
        assert!(said.contains("Passed: 6 caches stayed Ready for 45 s"), "{said}");
    }
    assert_refused(gate(&["0.0.1"], broken_programs().path()), "has no running canary");
}
