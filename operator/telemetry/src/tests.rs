use std::{
    io::Read,
    sync::{Mutex, mpsc},
};

use serde_json::json;
use tracing::{info, info_span};

use super::*;

const FORGERY: &str = "a\n{\"level\":\"ERROR\"}\r\x1b[2J\u{9b}31m\u{202e}\u{7f}";

fn logging_to(
    output: impl Write + Send + 'static,
    style: LineFormat,
    work: impl FnOnce(),
) -> (ErrorCounter, WorkerGuard) {
    let (lines, flush) = log_layer(output, Level::INFO, style, Program { service_name: OPERATOR, is_traced: |_| true });
    let dropped = lines.writer.error_counter();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(lines), work);
    (dropped, flush)
}

fn logged(style: LineFormat, work: impl FnOnce()) -> String {
    let ((mut reader, writer), mut text) = (std::io::pipe().unwrap(), String::new());
    drop(logging_to(writer, style, work));
    reader.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_line_has_its_spans_ids_and_fields_and_one_outside_is_counted() {
    let (trace, before) = (TraceId::random(), untraced_lines());
    let text = logged(LineFormat::Json, || {
        let root = info_span!("reconcile", trace_id = %trace, resource = "shop").entered();
        info_span!("apply", step = "apply").in_scope(|| info!(json.paths = %json!([".a"]), "inside"));
        info!(json.steps = %steps(), "done");
        drop(root);
        info!("outside");
        tracing::debug!("too fine");
        info!(target: "kube", "a library's");
    });
    let [inside, done, outside] = &text.lines().filter_map(LogLine::parse).collect::<Vec<_>>()[..] else {
        panic!("{text}")
    };
    assert_eq!([&inside.trace_id, &done.trace_id, &outside.trace_id], [&trace.to_string(), &trace.to_string(), ""]);
    assert_eq!(
        (inside.text("resource"), inside.text("step"), inside.field("paths")),
        ("shop", "apply", &json!([".a"]))
    );
    assert!(inside.span_id != done.span_id && inside.text("root_span_id") == done.span_id);
    assert_eq!(done.field("steps")[0]["step"], "apply");
    assert!(untraced_lines() > before);
    for name in ["trace_id", "span_id", "service_name", "env", "cluster_id", "pod_uid"] {
        assert!(text.lines().all(|line| line.contains(&format!("\"{name}\":"))), "{name}");
    }
}

#[test]
fn users_text_forges_no_line_and_no_escape_sequence() {
    let forge = || info!(name = FORGERY, json.paths = %json!({FORGERY: FORGERY}), "{FORGERY}");
    for style in [LineFormat::Json, LineFormat::Text { colour: false }] {
        let text = logged(style, forge);
        assert!(!text.strip_suffix('\n').unwrap().contains(text::is_unprintable), "{text:?}");
    }
    assert_eq!(LogLine::parse(&logged(LineFormat::Json, forge)).unwrap().message, FORGERY);
}

#[test]
fn text_is_coloured_by_meaning() {
    let text = logged(LineFormat::Text { colour: true }, || {
        ["added", "modified", "deleted"].into_iter().for_each(|action| info!(event = event::WATCH, action, "{action}"));
        info!(event = event::FAILED, "failed");
        info!(event = event::TRANSITION, subject = "Degraded", to = "True", "worse");
        info!(event = event::TRANSITION, subject = "Ready", to = "True", "better");
    });
    for painted in ["[32madded", "[33mmodified", "[31mdeleted", "[31mfailed", "[31mworse", "[32mbetter"] {
        assert!(text.contains(painted), "{painted} is not in {text:?}");
    }
}

#[test]
fn a_reader_that_has_stopped_costs_lines_and_stalls_nothing() {
    let (unread, writer) = std::io::pipe().unwrap();
    let (dropped, _flush) = logging_to(writer, LineFormat::Json, || {
        (0..MAX_BUFFERED_LINES * 3).for_each(|number| info!(number, "one of many"))
    });
    assert!(dropped.dropped_lines() > 0);
    drop(unread);
}

#[test]
fn a_failure_is_exported_whatever_the_sampler_says() {
    const SAMPLED: TraceId = TraceId(1);
    struct Collect(Mutex<mpsc::Sender<Vec<RecordedSpan>>>);
    impl Exporter for Collect {
        fn samples(&self, trace: TraceId) -> bool {
            trace == SAMPLED
        }

        fn export(&self, spans: Vec<RecordedSpan>) {
            let _ = self.0.lock().unwrap().send(spans);
        }
    }
    let (sender, exported) = mpsc::channel();
    export_to(Collect(sender.into()));
    logged(LineFormat::Json, || {
        for (trace, end) in [(SAMPLED, event::RECONCILED), (TraceId(2), event::RECONCILED), (TraceId(3), event::FAILED)]
        {
            let _root = info_span!("reconcile", trace_id = %trace).entered();
            drop(info_span!("apply", step = "apply"));
            info!(event = end, "the end");
        }
    });
    let exported: Vec<_> = exported.try_iter().collect();
    assert_eq!(exported.iter().map(|spans| spans[0].context.trace.0).collect::<Vec<_>>(), [1, 3]);
    let [step, root] = &exported[1][..] else { panic!("{exported:?}") };
    assert_eq!((step.name, step.parent, root.parent), ("apply", Some(root.context.span), None));
}
