//! Spans reach a collector.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use larder_e2e::{Memcached, RedisCluster, TestEnv, Trace, eventually, operator};
use larder_lab::Run;
use larder_telemetry::{LogLine, event};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    trace::v1::{Span, status::StatusCode},
};
use prost::Message;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

/// Each request's head, and its body.
type Received = Arc<Mutex<Vec<(String, ExportTraceServiceRequest)>>>;

fn receive(socket: TcpStream, tls: Arc<ServerConfig>, received: &Received) -> Result<()> {
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(tls)?, socket));
    loop {
        let head: Vec<_> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).context("no request")?;
        let mut body = vec![0; length.parse()?];
        stream.read_exact(&mut body)?;
        received.lock().unwrap().push((head.join("\n"), ExportTraceServiceRequest::decode(&*body)?));
        stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")?;
    }
}

/// Returns the collector's URL and certificate. It listens on the control plane's address, which pods can reach.
fn start_collector(env: &TestEnv, received: Received) -> (String, String) {
    let address = env.kubectl(&[
        "get",
        "endpointslice/kubernetes",
        "-n",
        "default",
        "-o",
        "jsonpath={.endpoints[0].addresses[0]}",
    ]);
    let identity = rcgen::generate_simple_self_signed([address.clone()]).unwrap();
    let tls = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    let tls = Arc::new(tls.with_single_cert(vec![identity.cert.der().clone()], key).unwrap());
    let listener = TcpListener::bind((address, 0)).unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let (tls, received) = (tls.clone(), received.clone());
            std::thread::spawn(move || receive(socket, tls, &received));
        }
    });
    (url, identity.cert.pem())
}

fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Whether a sampler with the ratio 0.5 keeps this trace.
fn is_sampled(trace: &Trace) -> bool {
    trace.id.as_bytes()[16] < b'8'
}

#[test]
#[ignore = "slow: two rollouts of the operator"]
fn sampled_and_failed_reconciles_are_exported_and_lines_name_their_origin() {
    let (env, received) = (TestEnv::exclusive(), Received::default());
    let (url, certificate) = start_collector(&env, received.clone());
    let ca = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "collector"}, "data": {"ca.crt": certificate}});
    env.command(&["apply", "-n", operator::NAMESPACE, "-f", "-"]).feed(&ca.to_string()).unwrap();
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*url),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "/collector/ca.crt"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=caches"),
        ("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"),
        ("OTEL_TRACES_SAMPLER_ARG", "0.5"),
    ];
    operator::upgrade(&[
        &format!("--set-json=env={}", json!(variables.map(|(name, value)| json!({"name": name, "value": value})))),
        &format!("--set-json=volumes={}", json!([{"name": "collector", "configMap": {"name": "collector"}}])),
        &format!("--set-json=volumeMounts={}", json!([{"name": "collector", "mountPath": "/collector"}])),
        "environment=staging",
        "clusterId=north-1",
        "logLevel=debug",
    ]);
    let spans = || -> Vec<Span> {
        let requests = received.lock().unwrap().clone().into_iter().flat_map(|(_, request)| request.resource_spans);
        requests.flat_map(|it| it.scope_spans).flat_map(|it| it.spans).collect()
    };
    let cache = RedisCluster::create(&env, "shop", json!({"replicas": 1}));
    let mut number = 0;
    let mut created = |sampled: bool, spec: serde_json::Value, end: (&str, &str)| loop {
        number += 1;
        let cache = Memcached::create(&env, &format!("pages-{number}"), spec.clone());
        let trace = Trace::wait_for(&env, &cache.name, &[(event::WATCH, "added"), end]);
        if is_sampled(&trace) == sampled {
            break trace;
        }
    };
    let ready = (event::TRANSITION, "Ready=True");
    let dropped = created(false, json!({"replicas": 0}), ready);
    let kept = created(true, json!({"replicas": 0}), ready);
    let refused = json!({"replicas": 0, "podTemplate": {"spec": {"restartPolicy": "Sometimes"}}});
    let failed = created(false, refused, (event::FAILED, "\"class\":\"invalid\""));

    let find = |line: &LogLine| {
        eventually("a span", || {
            spans().into_iter().find(|span| hex(&span.span_id) == line.span_id).context(format!("{line:?}"))
        })
    };
    let (write, end) =
        (kept.find(event::WRITE, "apply StatefulSet").unwrap(), kept.find(event::RECONCILED, "").unwrap());
    let (write, root) = (find(write), find(end));
    let step = spans().into_iter().find(|span| span.span_id == write.parent_span_id).unwrap();
    assert_eq!([&write.name, &step.name, &root.name], ["apply StatefulSet", "execute", "reconcile memcached"]);
    assert!(hex(&write.trace_id) == kept.id && step.parent_span_id == root.span_id && root.parent_span_id.is_empty());
    assert!(root.events[0].name.ends_with(" added") && root.start_time_unix_nano < write.start_time_unix_nano);
    assert_eq!(find(failed.find(event::FAILED, "").unwrap()).status.unwrap().code(), StatusCode::Error);
    assert!(spans().iter().all(|span| hex(&span.span_id) != dropped.find(event::RECONCILED, "").unwrap().span_id));
    let (head, request) = received.lock().unwrap()[0].clone();
    assert!(head.starts_with("POST /v1/traces ") && head.contains("x-team: caches"), "{head}");
    let resource = format!("{:?}", request.resource_spans[0].resource);
    assert!(["larder-operator", "staging", "north-1"].iter().all(|part| resource.contains(part)), "{resource}");

    cache.wait_ready();
    let creation = Trace::wait_for(&env, "shop", &[(event::PROMOTION, ""), (event::WATCH, "added")]);
    assert!(creation.lines.iter().all(|line| line.env == "staging" && line.cluster_id == "north-1"));
    eventually("a filtered event at debug level", || {
        ensure!(operator::logs_about(&env.namespace).contains("\"event\":\"filtered\""));
        Ok(())
    });
}
