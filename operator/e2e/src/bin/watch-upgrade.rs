//! The release's upgrade gate: runs its arguments, which upgrade the operator, while caches are in use.

use std::process::Command;

use larder_e2e::{LiveCaches, TestEnv, operator};
use larder_lab::Run;

fn main() {
    let upgrade: Vec<String> = std::env::args().skip(1).collect();
    let env = TestEnv::shared();
    let (caches, old) = (LiveCaches::start(&env), operator::leader());
    Command::new(&upgrade[0]).args(&upgrade[1..]).read().unwrap();
    assert_ne!(operator::leader()["spec"]["containers"][0]["image"], old["spec"]["containers"][0]["image"]);
    caches.assert_reconciled();
    caches.assert_undisturbed();
}
