//! The lab's own promises, checked on labs of their own. They need root, and run with `cargo xtask test --full`.

use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::time::Duration;
use std::{fs, process};

use anyhow::{Result, ensure};
use larder_lab::{Lab, Run, wait_for};
use serde_json::Value;

const LIMIT: Duration = Duration::from_secs(90);

/// A lab with one Valkey pod, `store-0`, on node 2.
struct Fixture(Lab);

impl Fixture {
    fn start(purpose: &str, options: &[&str]) -> Result<Self> {
        let fixture = Self(Lab::named(&format!("{purpose}-{}", process::id()))?);
        fixture.xtask().arg("up").args(options).read()?;
        fixture.0.command("kubectl")?.args(["apply", "--filename=-"]).feed(include_str!("store.yaml"))?;
        wait_for("the store", LIMIT, || fixture.valkey(None, "PING"))?;
        Ok(fixture)
    }

    fn xtask(&self) -> Command {
        let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
        xtask.args(["lab", "--name", self.0.name()]);
        xtask
    }

    fn kubectl(&self, words: &str) -> Result<String> {
        self.0.command("kubectl")?.args(words.split(' ')).read()
    }

    fn valkey(&self, node: Option<&str>, words: &str) -> Result<String> {
        let cli = ["--", "valkey-cli", "-e", "-t", "1", "-h", "store.default.svc"];
        self.xtask().arg("exec").args(node.map(|node| format!("--node={node}"))).args(cli).args(words.split(' ')).read()
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        if let Err(error) = self.0.down() {
            eprintln!("{error:#}");
        }
    }
}

#[test]
#[ignore = "starts a lab"]
fn a_cut_node_is_reached_only_from_itself() -> Result<()> {
    for options in [&[][..], &["--ipv6"]] {
        let fixture = Fixture::start("cut", options)?;
        let service =
            SocketAddr::new(fixture.kubectl("get service store -o jsonpath={.spec.clusterIP}")?.parse()?, 6379);
        assert_eq!(service.is_ipv6(), !options.is_empty());
        let connects =
            |node| fixture.0.on_node(node, || TcpStream::connect_timeout(&service, Duration::from_secs(1)).is_ok());
        wait_for("a pod to reach itself", LIMIT, || fixture.kubectl("exec store-0 -- valkey-cli -t 1 -h store PING"))?;
        wait_for("node 1 to reach the store", LIMIT, || fixture.valkey(Some("1"), "PING"))?;

        fixture.0.cut(2)?;
        assert!(fixture.valkey(None, "PING").is_err());
        assert!(!connects(1)?);
        assert!(connects(2)?);
        assert_eq!(fixture.valkey(Some("2"), "SET shelf jam")?, "OK");

        fixture.0.heal(2)?;
        assert_eq!(wait_for("the node to return", LIMIT, || fixture.valkey(None, "GET shelf"))?, "jam");
    }
    Ok(())
}

#[test]
#[ignore = "starts a lab"]
fn a_volume_outlives_an_outage_and_a_crash_but_not_its_claim() -> Result<()> {
    let fixture = Fixture::start("faults", &[])?;
    let lab = &fixture.0;
    lab.stop_api_server()?;
    assert!(fixture.kubectl("get nodes").is_err());
    assert_eq!(fixture.valkey(None, "SET shelf jam")?, "OK");

    let engines = lab.pod_processes("default", "store-0", "valkey-server")?;
    let [engine] = &engines[..] else { panic!("expected one engine: {engines:?}") };
    assert_eq!((engine.node, engine.pid_in_container), (2, 1));
    engine.process.kill()?;
    lab.start_api_server()?;
    assert_eq!(wait_for("the engine to restart", LIMIT, || fixture.valkey(None, "GET shelf"))?, "jam");
    assert!(!engine.process.is_running());

    fixture.kubectl("delete statefulset/store pvc/data-store-0")?;
    wait_for("the volume to go", LIMIT, || {
        ensure!(fixture.kubectl("get pv -o name")?.is_empty(), "it is still there");
        Ok(())
    })?;
    assert_eq!(fs::read_dir(lab.dir().join("node2/var/lib/volumes"))?.count(), 0);

    let log = fs::read_to_string(lab.audit_log())?;
    let mut events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let deletion = events.find(|event| event["verb"] == "delete" && event["objectRef"]["name"] == "store");
    assert_eq!(deletion.expect("the deletion is audited")["user"]["username"], "kubernetes-super-admin");
    Ok(())
}

#[test]
#[ignore = "starts a lab"]
fn down_leaves_no_process_cgroup_or_state() -> Result<()> {
    let fixture = Fixture::start("down", &[])?;
    let lab = &fixture.0;
    let engine = lab.pod_processes("default", "store-0", "valkey-server")?.remove(0).process;
    let mut guest = lab.command_on_node(1, "sleep")?.arg("600").spawn()?;
    let cgroups = || {
        Command::new("find")
            .args(["/sys/fs/cgroup", "-ignore_readdir_race", "-name", &format!("*{}*", lab.name())])
            .output()
    };
    assert!(!cgroups()?.stdout.is_empty());

    fixture.xtask().arg("down").read()?;
    assert!(!engine.is_running());
    assert!(guest.try_wait()?.is_some());
    assert!(cgroups()?.stdout.is_empty());
    assert!(!lab.dir().exists());
    Ok(())
}
