//! Exports spans over OTLP, as the standard `OTEL_*` variables ask.
//!
//! Only the exporter is the SDK's, and `larder_telemetry` collects the spans. tracing-opentelemetry 0.34 does not fit, for
//! two reasons. It samples a span when that starts, but a reconcile that fails must be exported whatever the sampler
//! says. And it takes a given trace ID only together with a parent span, but a trace whose ID the operator and the agents
//! each derive has none.

use std::{env, time::Duration};

use anyhow::{Context as _, Result, bail, ensure};
use larder_telemetry::{Exporter, LogLine, LogOrigin, RecordedSpan, TraceId};
use opentelemetry::{
    InstrumentationScope, KeyValue,
    trace::{Event, SpanContext, SpanKind, Status, TraceFlags, TraceState},
};
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    trace::{SpanData, SpanEvents, SpanExporter as _},
};
use prometheus_client::metrics::counter::Counter;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Map, Value};
use tokio::sync::mpsc;

use super::metrics::Metrics;

/// Reconciles that wait to be sent. Beyond that, a slow collector costs spans and not memory.
const BACKLOG: usize = 256;
const BATCH: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(10);

struct ExportQueue {
    ratio: f64,
    reconciles: mpsc::Sender<Vec<RecordedSpan>>,
    dropped: Counter,
}

impl Exporter for ExportQueue {
    fn samples(&self, trace: TraceId) -> bool {
        // The rule of the SDKs' `traceidratio`.
        (trace.0 as u64 >> 1) < (self.ratio * (1u64 << 63) as f64) as u64
    }

    fn export(&self, spans: Vec<RecordedSpan>) {
        if let Err(refused) = self.reconciles.try_send(spans) {
            self.dropped.inc_by(refused.into_inner().len() as u64);
        }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn exporter_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Does nothing unless an endpoint is set.
pub fn start(metrics: &Metrics) -> Result<()> {
    let is = |name, value: &str| variable(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
    let is_asked = exporter_variable("ENDPOINT").is_some() || is("OTEL_TRACES_EXPORTER", "otlp");
    if !is_asked || is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
        return Ok(());
    }
    let protocol = exporter_variable("PROTOCOL").unwrap_or("http/protobuf".into());
    ensure!(protocol == "http/protobuf", "the protocol is {protocol}; use http/protobuf, usually on port 4318");
    let ratio = ratio(variable("OTEL_TRACES_SAMPLER").as_deref(), variable("OTEL_TRACES_SAMPLER_ARG").as_deref())?;
    let connector = hyper_rustls::HttpsConnectorBuilder::new().with_tls_config(trust()?).https_or_http().enable_http1();
    let client = HyperClient::new(connector.build(), TIMEOUT, None);
    let mut exporter = SpanExporter::builder().with_http().with_http_client(client).build()?;
    exporter.set_resource(&resource());

    let (reconciles, waiting) = mpsc::channel(BACKLOG);
    let dropped: Counter = metrics.add("larder_spans_dropped", "Spans that did not reach the collector");
    tokio::spawn(send(exporter, waiting, dropped.clone()));
    larder_telemetry::export_to(ExportQueue { ratio, reconciles, dropped });
    Ok(())
}

fn ratio(sampler: Option<&str>, argument: Option<&str>) -> Result<f64> {
    // A trace of Larder's has no parent elsewhere.
    Ok(match sampler.unwrap_or("always_on").trim_start_matches("parentbased_") {
        "always_on" => 1.0,
        "always_off" => 0.0,
        "traceidratio" => (argument.unwrap_or("1").parse().ok())
            .filter(|ratio| (0.0..=1.0).contains(ratio))
            .context("OTEL_TRACES_SAMPLER_ARG is no number from 0 to 1")?,
        other => bail!("OTEL_TRACES_SAMPLER is {other}; use always_on, always_off or traceidratio"),
    })
}

/// The image has no CAs of its own.
fn trust() -> Result<rustls::ClientConfig> {
    let mut roots = rustls::RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
    if let Some(path) = exporter_variable("CERTIFICATE") {
        let found = CertificateDer::pem_file_iter(&path).with_context(|| format!("cannot read {path}"))?;
        ensure!(roots.add_parsable_certificates(found.flatten()).0 > 0, "{path} has no certificate");
    }
    let config = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    Ok(config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}

fn resource() -> Resource {
    let LogOrigin { env, cluster_id, pod_uid, .. } = larder_telemetry::origin();
    let own = [("deployment.environment.name", env), ("k8s.cluster.name", cluster_id), ("k8s.pod.uid", pod_uid)];
    let own = own.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| KeyValue::new(key, value));
    Resource::builder()
        .with_service_name(variable("OTEL_SERVICE_NAME").unwrap_or(larder_telemetry::OPERATOR.into()))
        .with_attributes(own.chain([KeyValue::new("service.version", env!("CARGO_PKG_VERSION"))]))
        .build()
}

async fn send(exporter: SpanExporter, mut waiting: mpsc::Receiver<Vec<RecordedSpan>>, dropped: Counter) {
    let (mut batch, mut failing) = (Vec::new(), false);
    while waiting.recv_many(&mut batch, BATCH).await > 0 {
        let spans: Vec<_> = batch.drain(..).flatten().map(convert).collect();
        let count = spans.len() as u64;
        let result = exporter.export(spans).await;
        if let Err(error) = &result {
            dropped.inc_by(count);
            if !failing {
                tracing::warn!(%error, "cannot export spans");
            }
        }
        failing = result.is_err();
    }
}

fn attributes(fields: &Map<String, Value>) -> Vec<KeyValue> {
    let attribute = |(name, value): (&String, &Value)| match value {
        Value::String(text) => KeyValue::new(name.clone(), text.clone()),
        Value::Number(number) if number.is_i64() => KeyValue::new(name.clone(), number.as_i64().unwrap_or_default()),
        Value::Number(number) => KeyValue::new(name.clone(), number.as_f64().unwrap_or_default()),
        other => KeyValue::new(name.clone(), other.to_string()),
    };
    fields.iter().map(attribute).collect()
}

fn convert(RecordedSpan { name, context, parent, fields, start, duration, lines }: RecordedSpan) -> SpanData {
    let text = |field| fields.get(field).and_then(Value::as_str).unwrap_or_default();
    let (name, span_kind) = match name {
        "api" => (format!("{} {}", text("verb"), text("kind")), SpanKind::Client),
        "step" => (text("step").into(), SpanKind::Internal),
        _ => (format!("{name} {}", text("controller")).trim_end().into(), SpanKind::Internal),
    };
    let failure = lines.iter().map(|line| line.text("class")).find(|class| !class.is_empty());
    let mut events = SpanEvents::default();
    let event = |line: &LogLine| Event::new(line.message.clone(), line.timestamp.into(), attributes(&line.fields), 0);
    events.events = lines.iter().map(event).collect();
    SpanData {
        span_context: SpanContext::new(
            context.trace.0.into(),
            context.span.0.into(),
            TraceFlags::SAMPLED,
            false,
            TraceState::NONE,
        ),
        parent_span_id: parent.map_or(0, |parent| parent.0).into(),
        parent_span_is_remote: false,
        span_kind,
        name: name.into(),
        start_time: start,
        end_time: start + duration,
        attributes: attributes(&fields),
        dropped_attributes_count: 0,
        events,
        links: Default::default(),
        status: failure.map_or(Status::Unset, |class| Status::error(class.to_owned())),
        instrumentation_scope: InstrumentationScope::builder("larder").build(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sampler_keeps_the_share_that_it_is_given() {
        let kept = |sampler, argument| {
            let queue = ExportQueue {
                ratio: ratio(sampler, argument).unwrap(),
                reconciles: mpsc::channel(1).0,
                dropped: Counter::default(),
            };
            (0..1000).filter(|epoch| queue.samples(TraceId::of_epoch("a", *epoch))).count()
        };
        assert_eq!([kept(None, None), kept(Some("parentbased_always_off"), None)], [1000, 0]);
        assert!((200..300).contains(&kept(Some("traceidratio"), Some("0.25"))));
        assert!(ratio(Some("traceidratio"), Some("25%")).is_err() && ratio(Some("jaeger_remote"), None).is_err());
    }
}
