//! `cargo xtask demo`

mod clients;
mod olm;
mod port_forward;

use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, anyhow};
use clap::Args;
use larder_lab::{DEFAULT_NAME, Lab, NAME_VARIABLE, Olm, Run, Toolset, Variant};
use serde_json::json;

use crate::cluster::Cluster;
use crate::image_target::ImageTarget;
use crate::stage::stage;
use crate::{cargo, install};

const NAMESPACE: &str = "larder-demo";
const EXAMPLES: [&str; 2] = ["--filename=examples/rediscluster.yaml", "--filename=examples/memcached.yaml"];

#[derive(Args)]
pub struct Options {
    /// The lab to use
    #[arg(long, env = NAME_VARIABLE, default_value = DEFAULT_NAME)]
    name: String,
    /// Install into this context of your kubeconfig instead of a lab
    #[arg(long)]
    context: Option<String>,
    /// Where to push the operator's image, as HOST[/PATH], unless kind or k3d runs that cluster
    #[arg(long, requires = "context")]
    registry: Option<String>,
    /// Allow a registry without TLS
    #[arg(long, requires = "registry")]
    insecure_registry: bool,
    /// Install through an OLM Subscription instead of Helm
    #[arg(long, conflicts_with_all = ["context", "values"])]
    olm: bool,
    #[command(flatten)]
    install: install::Options,
}

pub fn run(options: Options) -> Result<()> {
    let olm = options.olm.then(Olm::build).transpose()?;
    let cluster = match options.context {
        Some(context) => {
            let images = ImageTarget::for_context(&context, options.registry.as_deref(), options.insecure_registry)?;
            images.check()?;
            let cluster = Cluster::Existing { context, images };
            // A wrong context should fail before the build, not after it.
            cluster.kubectl(NAMESPACE)?.args(["get", "--raw=/version", "--request-timeout=20s"]).read()?;
            cluster
        }
        None => Cluster::Lab(Lab::named(&options.name)?),
    };
    let programs = thread::scope(|scope| {
        let downloads = scope.spawn(|| [Toolset::Valkey, Toolset::MemcachedClients].map(Toolset::install));
        let programs = stage("build Larder", || options.install.build());
        downloads.join().map_err(|_| anyhow!("a download panicked"))?.into_iter().try_for_each(|it| it.map(drop))?;
        programs
    })?;
    if let Cluster::Lab(lab) = &cluster {
        stage("start the lab", || lab.up(if lab.is_running() { lab.variant()? } else { Variant::Usual }))?;
        programs.add_plugin_to_path(lab)?;
    }
    stage("install Larder", || match (&cluster, olm) {
        (Cluster::Lab(lab), Some(olm)) => olm::install(lab, &olm, &programs),
        _ => install::install_programs(&cluster, &programs, &options.install),
    })?;
    stage("create two caches", || create_caches(&cluster)).inspect_err(|_| install::print_operator_logs(&cluster))?;

    // A new value each time, so that what an earlier run wrote proves nothing.
    let value = format!("jam-{}", SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis());
    clients::use_redis(&cluster, &value)?;
    clients::use_memcached(&cluster, &value)?;
    println!("\n{}", next_steps(&cluster));
    Ok(())
}

fn create_caches(cluster: &Cluster) -> Result<()> {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
    cluster.kubectl(NAMESPACE)?.args(["apply", "--filename=-"]).feed(&namespace.to_string())?;
    let on_examples =
        |args: &[&str]| cluster.kubectl(NAMESPACE)?.current_dir(cargo::root()).args(args).args(EXAMPLES).run();
    on_examples(&["apply"])?;
    let ready = on_examples(&["wait", "--for=condition=Ready", "--timeout=5m"]);
    on_examples(if ready.is_ok() { &["get"] } else { &["describe"] })?;
    ready
}

fn next_steps(cluster: &Cluster) -> String {
    let (kubectl, clean_up) = match cluster {
        Cluster::Lab(lab) => {
            let name = if lab.name() == DEFAULT_NAME { String::new() } else { format!(" --name {}", lab.name()) };
            (format!("cargo xtask lab{name} exec -- kubectl"), format!("cargo xtask lab{name} down"))
        }
        Cluster::Existing { context, .. } => (
            format!("kubectl --context {context}"),
            format!(
                "kubectl --context {context} delete namespace {NAMESPACE}\n  helm --kube-context {context} -n {} uninstall larder",
                install::NAMESPACE
            ),
        ),
    };
    // Only the lab has the plugin.
    let why = if matches!(cluster, Cluster::Lab(_)) {
        format!("larder -n {NAMESPACE} trace shop")
    } else {
        format!("-n {NAMESPACE} events")
    };
    format!(
        "Larder is running. Things to try:
  {kubectl} -n {NAMESPACE} get rediscluster,memcached,pods
  {kubectl} -n {NAMESPACE} scale rediscluster shop --replicas 5
  {kubectl} -n {NAMESPACE} delete pod shop-redis-0
  {kubectl} {why}
  {kubectl} explain rediscluster.spec
When you are done:
  {clean_up}"
    )
}
