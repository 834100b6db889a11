//! `kubectl larder trace`: reads the logs of the operator and the agents, and draws one tree for each trace.

mod collector;
mod format;
pub mod logs;
mod tree;

use std::{io::BufRead, time::Duration};

use anyhow::{Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use larder_api::names::{KIND_LABEL, NAME_LABEL};
use larder_telemetry::{LogLine, event};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use self::logs::{LogSources, OperatorNamespace};
pub use self::{collector::TraceCollector, tree::TreeRenderer};
use crate::{
    cache::CacheName,
    kube_flags::{KubeFlags, parse_duration},
    output::{OutputArgs, print, print_json, warn},
};

/// With `--follow`, lines are buffered for this long, so that those from different pods can be sorted.
const BATCH_WINDOW: Duration = Duration::from_millis(700);
const FAILED_STATUSES: usize = 5;

#[derive(clap::Args)]
pub struct TraceArgs {
    /// The cache, as NAME or KIND/NAME [default: all caches in the namespace]. Add - to read saved logs from standard
    /// input
    #[arg(num_args = 0..=2, value_name = "NAME|-")]
    names_and_dash: Vec<String>,
    /// Keep showing changes as they happen
    #[arg(short, long)]
    follow: bool,
    /// Show only changes newer than this, such as 10m [default: 1h, or no limit for saved logs]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    since: Option<Duration>,
    /// Show only changes with a failure or a warning
    #[arg(long)]
    errors: bool,
    /// Show only the change whose trace ID starts with this
    #[arg(long, value_name = "TRACE")]
    id: Option<String>,
    /// Show the last five statuses of each cache that the operator could not write, instead of changes
    #[arg(long, conflicts_with = "follow")]
    failed_status: bool,
    /// Also show reconciles that changed nothing, all changed fields, and the engines' own log lines
    #[arg(short, long)]
    verbose: bool,
    /// Show the caches of all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    operator: OperatorNamespace,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Clone)]
struct Filter {
    namespace: Option<String>,
    name: Option<CacheName>,
    id: String,
    since: Option<Timestamp>,
}

impl Filter {
    fn matches(&self, line: &LogLine) -> bool {
        let is_it = |CacheName { kind, name }: &CacheName| {
            line.text("resource") == name && kind.is_none_or(|kind| line.text("resource_kind") == kind)
        };
        self.namespace.as_ref().is_none_or(|namespace| line.text("namespace") == namespace)
            && self.name.as_ref().is_none_or(is_it)
            && line.trace_id.starts_with(&self.id)
            && self.since.is_none_or(|since| line.timestamp >= since)
    }
}

pub async fn run(args: TraceArgs, flags: &KubeFlags) -> Result<()> {
    let (dashes, names): (Vec<_>, Vec<_>) = args.names_and_dash.iter().partition(|word| *word == "-");
    ensure!(names.len() <= 1, "give at most one cache name");
    let since = args.since.or(dashes.is_empty().then_some(Duration::from_secs(3600)));
    let mut filter = Filter {
        namespace: flags.namespace.clone().filter(|_| !args.all_namespaces),
        name: names.first().map(|name| name.parse()).transpose()?,
        id: args.id.clone().unwrap_or_default(),
        since: since.and_then(|since| Timestamp::now().checked_sub(since).ok()),
    };
    let (sender, lines) = mpsc::channel(1024);
    if !dashes.is_empty() {
        let reader = std::thread::spawn(move || read_saved(std::io::stdin().lock(), &sender));
        let is_whole = show(&args, &filter, lines).await;
        return if is_whole { reader.join().unwrap_or(Ok(())) } else { Ok(()) };
    }
    let connection = flags.connect().await?;
    filter.namespace = (!args.all_namespaces).then(|| connection.namespace.clone());
    let of_name = filter.name.as_ref().map(|it| format!(",{NAME_LABEL}={}", it.name)).unwrap_or_default();
    let sources = LogSources {
        selector: format!("{KIND_LABEL}={}{of_name}", crate::cache::REDIS),
        namespace: filter.namespace.clone(),
        since: filter.since,
        operator: args.operator.clone(),
        connection,
    };
    let read = async { if args.follow { sources.follow(sender).await } else { sources.read(sender).await } };
    let mut shown = std::pin::pin!(show(&args, &filter, lines));
    tokio::select! {
        biased;
        read = read => read?,
        _ = &mut shown => return Ok(()),
    }
    shown.await;
    Ok(())
}

fn read_saved(input: impl BufRead, lines: &mpsc::Sender<LogLine>) -> Result<()> {
    let mut is_ours = false;
    for bytes in input.split(b'\n') {
        if let Some(line) = LogLine::parse(&String::from_utf8_lossy(&bytes?)) {
            is_ours = true;
            let _ = lines.blocking_send(line);
        }
    }
    if !is_ours {
        bail!("the input contains no Larder log lines; save some with `kubectl logs` or `kubectl larder report`");
    }
    Ok(())
}

/// Returns false if it stopped early because standard output was closed.
async fn show(args: &TraceArgs, filter: &Filter, mut lines: mpsc::Receiver<LogLine>) -> bool {
    let (mut collector, mut renderer) =
        (TraceCollector::default(), TreeRenderer::new(larder_telemetry::wants_colour(), args.verbose));
    let (mut shown, mut is_open) = (0, true);
    while is_open {
        let end = Instant::now() + BATCH_WINDOW;
        loop {
            match if args.follow { timeout_at(end, lines.recv()).await } else { Ok(lines.recv().await) } {
                Ok(Some(line)) if filter.matches(&line) => collector.add(line),
                Ok(Some(_)) => {}
                Ok(None) => break is_open = false,
                Err(_) => break,
            }
        }
        if args.failed_status {
            let failed = collector.last_of_each(event::STATUS_FAILED, FAILED_STATUSES);
            shown += failed.len();
            for line in failed {
                if args.output.is_json() {
                    print_json(&line)
                } else {
                    print(&renderer.failed_status(&line))
                };
            }
            continue;
        }
        for trace in collector.take(is_open) {
            if (args.errors && !trace.failed) || !(args.verbose || trace.is_notable()) {
                continue;
            }
            shown += 1;
            if !if args.output.is_json() { print_json(&trace) } else { print(&renderer.draw(&trace)) } {
                return false;
            }
        }
    }
    if shown == 0 {
        warn("no matching changes in the logs; use --since to look further back");
    }
    true
}
