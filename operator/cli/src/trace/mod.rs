//! `kubectl larder trace`: the logs of the operator and the agents, as one tree for each change.

mod changes;
pub mod logs;
mod tree;
mod words;

use std::{io::BufRead, time::Duration};

use anyhow::{Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use larder_api::names::{KIND_LABEL, NAME_LABEL};
use larder_telemetry::{Line, event};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use self::logs::{OperatorNamespace, Sources};
pub use self::{changes::Sorter, tree::Painter};
use crate::{
    cache::Name,
    output::{Output, print, print_json, warn},
    target::{Target, duration},
};

/// Lines from several pods are collected for this long, so that they can be put in order.
const GATHER: Duration = Duration::from_millis(700);
const FAILED_STATUSES: usize = 5;

#[derive(clap::Args)]
#[group(id = "trace")]
pub struct Args {
    /// NAME or KIND/NAME; by default, every cache of the namespace. With -, saved logs are read from standard input
    #[arg(num_args = 0..=2, value_name = "NAME|-")]
    words: Vec<String>,
    /// Keep showing changes as they happen
    #[arg(short, long)]
    follow: bool,
    /// Only what is newer than this, such as 10m; by default 1h, and all of saved logs
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    since: Option<Duration>,
    /// Only the changes in which something failed
    #[arg(long)]
    errors: bool,
    /// Only the change with this trace ID, or the start of one
    #[arg(long, value_name = "TRACE")]
    id: Option<String>,
    /// Instead, the last five statuses of each cache that could not be written
    #[arg(long, conflicts_with = "follow")]
    failed_status: bool,
    /// Also reconciles that changed nothing, every field, and the engines' own lines
    #[arg(short, long)]
    verbose: bool,
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    operator: OperatorNamespace,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone)]
struct Filter {
    namespace: Option<String>,
    name: Option<Name>,
    id: String,
    since: Option<Timestamp>,
}

impl Filter {
    fn admits(&self, line: &Line) -> bool {
        let is_it = |Name { kind, name }: &Name| {
            line.text("resource") == name && kind.is_none_or(|kind| line.text("resource_kind") == kind)
        };
        self.namespace.as_ref().is_none_or(|namespace| line.text("namespace") == namespace)
            && self.name.as_ref().is_none_or(is_it)
            && line.trace_id.starts_with(&self.id)
            && self.since.is_none_or(|since| line.timestamp >= since)
    }
}

pub async fn run(args: Args, target: &Target) -> Result<()> {
    let (dashes, names): (Vec<_>, Vec<_>) = args.words.iter().partition(|word| *word == "-");
    ensure!(names.len() <= 1, "name one cache, or none for all");
    let since = args.since.or(dashes.is_empty().then_some(Duration::from_secs(3600)));
    let mut filter = Filter {
        namespace: target.namespace.clone().filter(|_| !args.all_namespaces),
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
    let connection = target.connect().await?;
    filter.namespace = (!args.all_namespaces).then(|| connection.namespace.clone());
    let of_name = filter.name.as_ref().map(|it| format!(",{NAME_LABEL}={}", it.name)).unwrap_or_default();
    let sources = Sources {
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

fn read_saved(input: impl BufRead, lines: &mpsc::Sender<Line>) -> Result<()> {
    let mut is_ours = false;
    for bytes in input.split(b'\n') {
        if let Some(line) = Line::parse(&String::from_utf8_lossy(&bytes?)) {
            is_ours = true;
            let _ = lines.blocking_send(line);
        }
    }
    if !is_ours {
        bail!("the input has no JSON line of Larder's; save some with `kubectl logs`, or `kubectl larder report`");
    }
    Ok(())
}

/// Gives false if it ended because nobody reads any more.
async fn show(args: &Args, filter: &Filter, mut lines: mpsc::Receiver<Line>) -> bool {
    let (mut sorter, mut painter) = (Sorter::default(), Painter::new(larder_telemetry::wants_colour(), args.verbose));
    let (mut shown, mut is_open) = (0, true);
    while is_open {
        let end = Instant::now() + GATHER;
        loop {
            match if args.follow { timeout_at(end, lines.recv()).await } else { Ok(lines.recv().await) } {
                Ok(Some(line)) if filter.admits(&line) => sorter.add(line),
                Ok(Some(_)) => {}
                Ok(None) => break is_open = false,
                Err(_) => break,
            }
        }
        if args.failed_status {
            let failed = sorter.last_of_each(event::STATUS_FAILED, FAILED_STATUSES);
            shown += failed.len();
            for line in failed {
                if args.output.is_json() {
                    print_json(&line)
                } else {
                    print(&painter.attempt(&line))
                };
            }
            continue;
        }
        for change in sorter.take(is_open) {
            if (args.errors && !change.failed) || !(args.verbose || change.is_news()) {
                continue;
            }
            shown += 1;
            if !if args.output.is_json() { print_json(&change) } else { print(&painter.draw(&change)) } {
                return false;
            }
        }
    }
    if shown == 0 {
        warn("the logs have nothing of the kind; --since looks further back");
    }
    true
}
