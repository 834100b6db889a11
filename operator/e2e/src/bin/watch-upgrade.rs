//! The release's upgrade gate: runs its arguments, which upgrade the operator, while caches are in use.

use std::process::Command;

use larder_e2e::{Bystanders, World, operator};
use larder_lab::Run;

fn main() {
    let upgrade: Vec<String> = std::env::args().skip(1).collect();
    let world = World::shared();
    let (bystanders, old) = (Bystanders::start(&world), operator::leader());
    Command::new(&upgrade[0]).args(&upgrade[1..]).read().unwrap();
    assert_ne!(operator::leader()["spec"]["containers"][0]["image"], old["spec"]["containers"][0]["image"]);
    bystanders.assert_served();
    bystanders.assert_undisturbed();
}
