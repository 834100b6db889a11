//! The release's security gate, as far as it works with no network.

use std::{fs, path::Path, process::Command};

use larder_e2e::publisher::xtask;
use larder_lab::Run;

#[test]
#[ignore = "it installs two scanners"]
fn the_last_commit_passes_and_a_privileged_operator_does_not() {
    let (repository, clone) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), tempfile::tempdir().unwrap());
    Command::new("git").args(["clone", "--quiet"]).arg(repository).arg(clone.path()).read().unwrap();
    let scan = || xtask(&["gate", "security"]).env("CARGO_MANIFEST_DIR", clone.path().join("hack/xtask")).read();
    scan().unwrap();
    let file = clone.path().join("charts/larder/templates/deployment.yaml");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("allowPrivilegeEscalation: false", "privileged: true"))
        .unwrap();
    assert!(scan().unwrap_err().to_string().contains("trivy config"));
}
