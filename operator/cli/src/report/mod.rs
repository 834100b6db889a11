//! `kubectl larder report`: writes a support archive, so that someone without access to the cluster can diagnose a
//! problem.

mod redact;

use std::{fs::File, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use flate2::{Compression, write::GzEncoder};
use k8s_openapi::{
    api::core::v1::{Event, Pod},
    jiff::Timestamp,
};
use kube::api::{DynamicObject, ListParams};
use larder_telemetry::{LogLine, event};
use serde::Serialize;
use serde_json::json;

use crate::{
    cache::{Cache, CacheName, resource_path},
    connection::{ApiConnection, collection},
    kube_flags::parse_duration,
    output::{OutputArgs, print_json, print_line, warn},
    pod::PodExt,
    status,
    trace::{
        TraceCollector, TreeRenderer,
        logs::{ContainerLog, OperatorNamespace},
    },
};

/// The children to include. Secrets are deliberately absent.
const CHILDREN: [(&str, &str); 7] = [
    ("apps/v1", "statefulsets"),
    ("v1", "pods"),
    ("v1", "services"),
    ("v1", "persistentvolumeclaims"),
    ("coordination.k8s.io/v1", "leases"),
    ("networking.k8s.io/v1", "networkpolicies"),
    ("policy/v1", "poddisruptionbudgets"),
];
const OPERATOR_PORT: u16 = 8080;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// The cache, as NAME or KIND/NAME [default: all caches in the namespace]
    name: Option<CacheName>,
    /// Include the caches of all namespaces
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// The file to write, which must not exist yet [default: larder-report-TIME.tar.gz]
    #[arg(long)]
    file: Option<PathBuf>,
    /// Include logs that are newer than this
    #[arg(long, value_parser = parse_duration, default_value = "24h", value_name = "DURATION")]
    since: Duration,
    /// Include the engines' own log lines. After a crash, these can contain client commands and data
    #[arg(long)]
    engine_logs: bool,
    #[command(flatten)]
    operator: OperatorNamespace,
    #[command(flatten)]
    output: OutputArgs,
}

struct Archive<'a> {
    tar: tar::Builder<GzEncoder<File>>,
    connection: &'a ApiConnection,
    args: &'a ReportArgs,
    /// Where every log starts, however long the report takes.
    since: Option<Timestamp>,
    collector: TraceCollector,
    missing: Vec<String>,
}

pub async fn run(args: ReportArgs, connection: &ApiConnection) -> Result<()> {
    let since = Timestamp::now().checked_sub(args.since).ok();
    let caches = match &args.name {
        Some(name) => vec![Cache::find(connection, name).await?],
        None => Cache::all(connection, (!args.all_namespaces).then_some(&connection.namespace)).await?,
    };
    let named = || format!("larder-report-{}.tar.gz", Timestamp::now().strftime("%Y%m%d-%H%M%S")).into();
    let path = args.file.clone().unwrap_or_else(named);
    let file = File::create_new(&path).with_context(|| format!("cannot create {}", path.display()))?;
    let tar = tar::Builder::new(GzEncoder::new(file, Compression::default()));
    let archive =
        Archive { tar, connection, args: &args, since, collector: TraceCollector::default(), missing: Vec::new() };
    let missing = archive.fill(&caches).await.inspect_err(|_| drop(std::fs::remove_file(&path)));
    let missing = missing.with_context(|| format!("cannot write {}", path.display()))?;
    if args.output.is_json() {
        print_json(&json!({"file": path.to_string_lossy(), "caches": caches.len(), "missing": missing}));
    } else {
        missing.iter().for_each(|what| warn(format!("left out {what}")));
        print_line(format!("wrote {}; caches in it: {}", path.display(), caches.len()));
    }
    Ok(())
}

impl Archive<'_> {
    /// Writes the archive, and returns what could not be read.
    async fn fill(mut self, caches: &[Cache<'_>]) -> Result<Vec<String>> {
        for cache in caches {
            self.add_cache(cache).await?;
        }
        // The operator's log also has lines about other teams' caches, which must stay out.
        let is_wanted = |line: &LogLine| {
            let about = ["resource_kind", "namespace", "resource"].map(|field| line.text(field));
            about[1].is_empty() || caches.iter().any(|cache| about == [cache.kind, cache.namespace(), cache.name()])
        };
        let pods = self.args.operator.pods(self.connection).await;
        for pod in self.or_note_missing("operator", pods).unwrap_or_default() {
            self.add_object(&format!("operator/{}.json", pod.name()), &pod)?;
            let metrics = self.connection.metrics(&pod, OPERATOR_PORT).await;
            let shared =
                |text: String| text.lines().filter(|it| !it.contains("namespace=")).collect::<Vec<_>>().join("\n");
            self.add_pod("operator", &pod, metrics.map(shared), &is_wanted).await?;
        }
        let (mut renderer, changes) = (TreeRenderer::new(false, false), self.collector.take(false));
        let trees: Vec<_> =
            changes.iter().filter(|it| it.is_notable()).map(|trace| renderer.draw(trace) + "\n").collect();
        self.add("trace.txt", &trees.concat())?;
        let about =
            json!({"plugin": env!("CARGO_PKG_VERSION"), "time": Timestamp::now().to_string(), "missing": self.missing});
        self.add("about.json", &format!("{about:#}\n"))?;
        self.tar.into_inner()?.finish()?.sync_all()?;
        Ok(self.missing)
    }

    async fn add_cache(&mut self, cache: &Cache<'_>) -> Result<()> {
        let (folder, namespace) =
            (format!("{}/{}-{}", cache.namespace(), cache.kind.to_lowercase(), cache.name()), Some(cache.namespace()));
        let resource = self.connection.get::<DynamicObject>(&resource_path(cache.kind, namespace), cache.name()).await;
        if let Some(resource) = self.or_note_missing(&format!("{folder}/resource"), resource) {
            self.add_object(&format!("{folder}/resource.json"), &resource)?;
        }
        self.add_object(&format!("{folder}/status.json"), &status::overview(cache).await)?;
        let mut uids = vec![cache.object.metadata.uid.clone()];
        for (version, plural) in CHILDREN {
            let children =
                self.connection.list::<DynamicObject>(&collection(version, namespace, plural), &cache.selector()).await;
            let Some(children) = self.or_note_missing(&format!("{folder}/{plural}"), children) else { continue };
            for pod in children.iter().filter(|_| plural == "pods") {
                let pod = &pod.clone().try_parse()?;
                let metrics = self.connection.metrics(pod, larder_protocol::launch::PROBE_PORT).await;
                self.add_pod(&folder, pod, metrics, &|_| true).await?;
            }
            uids.extend(children.iter().map(|child| child.metadata.uid.clone()));
            self.add_object(&format!("{folder}/{plural}.json"), &children)?;
        }
        let events =
            self.connection.list::<Event>(&collection("v1", namespace, "events"), &ListParams::default()).await;
        let mut events = self.or_note_missing(&format!("{folder}/events"), events).unwrap_or_default();
        events.retain(|event| uids.contains(&event.involved_object.uid));
        self.add_object(&format!("{folder}/events.json"), &events)
    }

    async fn add_pod(
        &mut self,
        folder: &str,
        pod: &Pod,
        metrics: Result<String>,
        is_wanted: &dyn Fn(&LogLine) -> bool,
    ) -> Result<()> {
        let path = format!("{folder}/{}.metrics", pod.name());
        self.or_note_missing(&path, metrics).map_or(Ok(()), |metrics| self.add(&path, &metrics))?;
        for log in ContainerLog::all_of(pod) {
            let path = format!("{folder}/{}{}.log", log.pod, if log.previous { ".previous" } else { "" });
            let mut text = String::new();
            let take = async |raw: &str| match LogLine::parse(raw) {
                Some(line) if line.event() != event::ENGINE && is_wanted(&line) => {
                    text.push_str(raw);
                    self.collector.add(line);
                }
                Some(line) if line.event() != event::ENGINE => {}
                _ if self.args.engine_logs => text.push_str(raw),
                _ => {}
            };
            let read = log.read(self.connection, self.since, false, take).await;
            self.or_note_missing(&path, read);
            self.add(&path, &text)?;
        }
        Ok(())
    }

    fn or_note_missing<T>(&mut self, what: &str, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.missing.push(format!("{what}: {error:#}"))).ok()
    }

    fn add_object(&mut self, path: &str, object: &impl Serialize) -> Result<()> {
        let mut object = json!(object);
        redact::redact(&mut object);
        self.add(path, &format!("{object:#}\n"))
    }

    fn add(&mut self, path: &str, text: &str) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(Timestamp::now().as_second().unsigned_abs());
        Ok(self.tar.append_data(&mut header, format!("larder-report/{path}"), text.as_bytes())?)
    }
}
