//! Bringing a lab up, and taking it down.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::addresses::IpFamily;
use crate::cache::{cache_dir, lock, remove_dir, write};
use crate::command::Run;
use crate::host::{Host, NODES};
use crate::lab::{Lab, REGISTRY, read_json};
use crate::process::Process;
use crate::tools::Toolset;
use crate::wait::wait_for;
use crate::{cgroup, control_plane, dns, image, init, network, node, storage};

const START_LIMIT: Duration = Duration::from_secs(180);
const STOP_LIMIT: Duration = Duration::from_secs(60);

/// The programs on the PATH of commands in a lab.
const CLIENTS: [(Toolset, &str); 5] = [
    (Toolset::Client, "kubectl"),
    (Toolset::Client, "helm"),
    (Toolset::Client, "crane"),
    (Toolset::Valkey, "valkey-cli"),
    (Toolset::Valkey, "valkey-benchmark"),
];

/// How a lab differs from the usual one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    Usual,
    Ipv6,
    OldestKubernetes,
}

impl Variant {
    fn kubernetes(self) -> Toolset {
        if self == Self::OldestKubernetes { Toolset::OldestKubernetes } else { Toolset::Kubernetes }
    }
}

pub fn require_root() -> Result<()> {
    larder_preflight::missing_root().map_or(Ok(()), |advice| bail!(advice))
}

/// Fills the cache with the programs and the images that a lab starts with.
pub fn download(variant: Variant) -> Result<()> {
    for toolset in [variant.kubernetes(), Toolset::Client, Toolset::System] {
        toolset.install()?;
    }
    image::preloaded().map(drop)
}

impl Lab {
    /// Starts the lab, unless it is running. What is left of a broken one is removed first.
    pub fn up(&self, variant: Variant) -> Result<()> {
        require_root()?;
        let _lock = lock(&format!("lab-{}", self.name()))?;
        if self.is_running() {
            let running = self.variant()?;
            ensure!(running == variant, "the lab {} is running as {running:?}: take it down first", self.name());
            return Ok(());
        }
        check_machine()?;
        download(variant)?;
        let images = image::preloaded()?;

        eprintln!("Starting the lab {}", self.name());
        let started = Instant::now();
        self.remove()?;
        if let Err(error) = self.start(variant, &images) {
            self.stop()?;
            return Err(error.context(format!("the lab did not start; its logs are in {}", self.dir().display())));
        }
        eprintln!("The lab {} is up after {:.0?}", self.name(), started.elapsed());
        Ok(())
    }

    pub fn variant(&self) -> Result<Variant> {
        Ok(match (self.family()?, self.kubernetes()) {
            (IpFamily::Ipv6, _) => Variant::Ipv6,
            (_, Toolset::OldestKubernetes) => Variant::OldestKubernetes,
            _ => Variant::Usual,
        })
    }

    /// Ends every process on the lab's networks, and removes its cgroups and state.
    pub fn down(&self) -> Result<()> {
        require_root()?;
        let _lock = lock(&format!("lab-{}", self.name()))?;
        self.remove()
    }

    fn start(&self, variant: Variant, images: &[(&str, image::Image)]) -> Result<()> {
        // The folder holds the administrator's key, and the containers' file systems.
        DirBuilder::new().recursive(true).mode(0o700).create(self.dir())?;
        let family = if variant == Variant::Ipv6 { IpFamily::Ipv6 } else { IpFamily::Ipv4 };
        write(&self.family_file(), serde_json::to_vec(&family)?)?;
        if variant == Variant::OldestKubernetes {
            write(&self.oldest_marker(), "")?;
        }
        for (toolset, program) in CLIENTS {
            self.add_to_path(&toolset.program(program)?)?;
        }

        let mut hosts = Vec::new();
        for host in Host::all() {
            dns::write_resolver_files(self, host)?;
            hosts.push(init::spawn(self, host)?);
        }
        NODES.into_iter().try_for_each(|number| self.move_into_cgroups(Host::Node(number)))?;
        network::connect(self)?;
        control_plane::issue_credentials(self)?;
        hosts.into_iter().try_for_each(|host| host.boot())?;

        self.start_api_server()?;
        write(&control_plane::api_ready_marker(self), "")?;
        storage::create_class(self)?;
        for (name, image) in images {
            image.push(self.command("crane")?.arg("--insecure"), &format!("{REGISTRY}/{name}"))?;
        }
        self.wait_until_usable()?;
        write(&self.ready_marker(), "")
    }

    fn move_into_cgroups(&self, node: Host) -> Result<()> {
        let pid = self.init(node)?.pid();
        // The pid keeps apart labs of one name in different caches.
        let cgroups = cgroup::locate(&format!("larder-{}-{node}-{pid}", self.name()))?;
        write(&self.cgroups_file(node), serde_json::to_vec(&cgroups)?)?;
        cgroups.iter().try_for_each(|dir| cgroup::create_with(dir, pid))
    }

    fn wait_until_usable(&self) -> Result<()> {
        wait_for("the nodes", START_LIMIT, || {
            let nodes = NODES.map(|number| format!("node/{}", Host::Node(number)));
            self.command("kubectl")?.args(["wait", "--for=condition=Ready", "--timeout=10s"]).args(nodes).read()
        })?;
        wait_for("the controller manager", START_LIMIT, || {
            self.command("kubectl")?.args(["get", "serviceaccount", "default"]).read()
        })?;
        for host in Host::all() {
            wait_for(&format!("DNS and Services on {host}"), START_LIMIT, || {
                let mut kubectl = self.enter(host, Toolset::Client.command("kubectl")?)?;
                kubectl
                    .args(["get", "--raw=/readyz", "--server=https://kubernetes.default.svc", "--request-timeout=1s"])
                    .read()
            })?;
        }
        Ok(())
    }

    fn remove(&self) -> Result<()> {
        self.stop()?;
        remove_dir(self.dir())
    }

    fn stop(&self) -> Result<()> {
        let mut processes = self.processes_on_its_networks()?;
        processes.extend(Host::all().filter_map(|host| self.init(host).ok()));
        processes.iter().try_for_each(Process::kill)?;
        wait_for("the lab's processes to end", STOP_LIMIT, || {
            ensure!(!processes.iter().any(Process::is_running), "some are still running");
            Ok(())
        })?;
        for host in Host::all() {
            read_json::<Process>(&self.init_file(host)).iter().for_each(Process::reap);
            for dir in read_json::<Vec<PathBuf>>(&self.cgroups_file(host)).unwrap_or_default() {
                wait_for("a cgroup to empty", STOP_LIMIT, || cgroup::remove(&dir))?;
            }
        }
        Ok(())
    }

    /// Every process that runs in the lab now: those of the hosts, of pods and of commands.
    pub fn processes(&self) -> Result<Vec<Process>> {
        let mut found = self.processes_on_its_networks()?;
        let mut others = Vec::from_iter(Process::all()?.filter(|process| !found.contains(process)));
        let mut visited = 0;
        while let Some(parent) = found.get(visited).cloned() {
            found.extend(others.extract_if(.., |process| process.is_child_of(&parent)));
            visited += 1;
        }
        Ok(found)
    }

    /// Includes commands that were run in the lab, such as a port-forward, which would keep its namespaces alive.
    fn processes_on_its_networks(&self) -> Result<Vec<Process>> {
        let networks: Vec<_> = Host::all().filter_map(|host| fs::read_link(self.network(host).ok()?).ok()).collect();
        let own_pid = rustix::process::getpid().as_raw_pid();
        let inside =
            |process: &Process| fs::read_link(process.proc_path("ns/net")).is_ok_and(|net| networks.contains(&net));
        Ok(Process::all()?.filter(|process| process.pid() != own_pid).filter(inside).collect())
    }

    fn cgroups_file(&self, host: Host) -> PathBuf {
        self.host_dir(host).join("cgroups.json")
    }
}

fn check_machine() -> Result<()> {
    larder_preflight::report(&larder_preflight::missing_for_lab()).map_or(Ok(()), |report| bail!(report))?;
    let cache = fs::canonicalize(cache_dir()?).context("cannot find the cache")?;
    for hidden in node::PRIVATE_DIRS.into_iter().chain(["/run"]) {
        ensure!(
            !cache.starts_with(hidden),
            "nodes cannot see a cache under {hidden}: set LARDER_CACHE to another folder"
        );
    }
    Ok(())
}
