//! The optimised builds of a release. They are made from clones, so they test the last commit and not the working tree.

use std::{path::Path, process::Command};

use larder_e2e::{Publisher, TestEnv, text};
use larder_lab::{Run, Toolset};

/// Releases from the clone in this folder, into a site of the same name.
fn release_from(publisher: &Publisher, folder: &str, arguments: &[&str]) {
    let clone = publisher.path(folder);
    let mut release = publisher.release_task(&[&["--site", &format!("{folder}-site")], arguments].concat());
    release.env("CARGO_MANIFEST_DIR", clone.join("hack/xtask")).env("CARGO_NET_OFFLINE", "true").read().unwrap();
}

/// One test, since each further clone costs minutes.
#[test]
#[ignore = "three optimised builds"]
fn two_builds_give_the_same_digests_and_the_arm64_programs_run() {
    let env = TestEnv::unlocked();
    let publisher = Publisher::new(&env, "scratch");
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for folder in ["clone", "another-clone"] {
        Command::new("git").args(["clone", "--quiet"]).arg(&repository).arg(publisher.path(folder)).read().unwrap();
    }
    release_from(&publisher, "clone", &["0.1.0", "--architectures=amd64"]);
    let mut unpack = Command::new("tar");
    unpack
        .current_dir(publisher.path(""))
        .args(["-xf", "clone-site/releases/0.1.0/kubectl-larder-0.1.0-linux-amd64.tar.gz", "./kubectl-larder"])
        .read()
        .unwrap();
    Command::new(publisher.path("kubectl-larder"))
        .arg("lint")
        .arg(repository.join("examples/memcached.yaml"))
        .read()
        .unwrap();
    let elsewhere = format!("--build-dir={}", publisher.path("build").display());
    release_from(&publisher, "another-clone", &["0.1.0", "--architectures=amd64", &elsewhere]);
    for name in ["channels.json", "releases/0.1.0/release.json"] {
        assert_eq!(
            publisher.json(&format!("clone-site/{name}")),
            publisher.json(&format!("another-clone-site/{name}"))
        );
    }

    release_from(&publisher, "clone", &["0.2.0"]);
    let run = |command: &mut Command| command.current_dir(publisher.path("")).read().unwrap();
    let image = text(&publisher.json("clone-site/releases/0.2.0/release.json")["images"]["operator"]);
    let crane = |verb, architecture| {
        let mut crane = Command::new("crane");
        crane.args(["--insecure", verb, &format!("--platform=linux/{architecture}"), &image]);
        crane
    };
    assert!(["amd64", "arm64"].iter().all(|it| run(&mut crane("config", it)).contains(r#""User":"65532:65532""#)));
    run(crane("export", &"arm64").arg("image.tar"));
    let files = run(Command::new("tar").args(["-xvf", "image.tar", "--no-overwrite-dir"]));
    assert_eq!(
        files.lines().filter(|name| !matches!(*name, "." | "./")).collect::<Vec<_>>(),
        ["larder-agent", "larder-operator"]
    );
    run(Command::new("tar").args([
        "-xf",
        "clone-site/releases/0.2.0/kubectl-larder-0.2.0-linux-arm64.tar.gz",
        "./kubectl-larder",
    ]));
    // The emulator is given no libraries, so a dynamic program would not start.
    for program in ["larder-operator", "larder-agent", "kubectl-larder"] {
        let help = run(Toolset::Emulator.command("qemu-aarch64-static").unwrap().args([program, "--help"]));
        assert!(help.contains("Usage:"), "{help}");
    }
}
