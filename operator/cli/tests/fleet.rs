//! How `fleet` handles the responses of an API server, here a stub. The cluster tests cover real rollouts.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::{Command, Output},
    thread,
};

use serde_json::{Value, json};

/// Serves the JSON that `respond` returns for each request line, and returns the URL. `null` drops the connection.
fn stub_api_server(respond: fn(&str) -> Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let mut request = BufReader::new(&stream);
            let head: Vec<_> = (&mut request).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            // Closing a connection with an unread body would reset it.
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            request.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
            let body = respond(&head[0]);
            if !body.is_null() {
                let code = body["code"].as_u64().unwrap_or(200);
                write!(stream, "HTTP/1.1 {code} Stub\r\nconnection: close\r\n\r\n{body}").unwrap();
            }
        }
    });
    url
}

fn failure(code: u16, message: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message})
}

/// Runs a `fleet` command on a fleet of this one cluster, with a stub for cosign.
fn run_fleet(server: &str, arguments: &[&str]) -> Output {
    let kubeconfig = json!({
        "clusters": [{"name": "stub", "cluster": {"server": server}}],
        "contexts": [{"name": "stub", "context": {"cluster": "stub"}}],
    });
    let fleet = json!({
        "catalog": {"image": "catalog", "publicKey": "cosign.pub"},
        "clusters": [{"context": "stub"}],
        "rings": [{"name": "all", "selector": {}, "soak": "1m"}],
    });
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
    fs::write(directory.path().join("fleet.yaml"), fleet.to_string()).unwrap();
    let mut plugin = Command::new(env!("CARGO_BIN_EXE_kubectl-larder"));
    plugin.env_clear().env("PATH", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stubs")).current_dir(&directory);
    plugin.args(["fleet", "--kubeconfig=kubeconfig"]).args(arguments).output().unwrap()
}

/// The cluster's row in `fleet status`, and whether the command succeeded.
fn fleet_status(server: &str) -> (Value, bool) {
    let output = run_fleet(server, &["status", "--output=json"]);
    let mut rows: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    (rows[0].take(), output.status.success())
}

#[test]
fn missing_crds_mean_that_larder_is_not_installed() {
    let server = stub_api_server(|request| {
        if request.starts_with("GET /api/v1/") { json!({"items": []}) } else { failure(404, "not found") }
    });
    let (row, succeeded) = fleet_status(&server);
    assert!(succeeded && row["reachable"] == true && row["state"] == "not installed", "{row}");
}

#[test]
fn a_denied_request_fails_with_the_api_servers_message() {
    let (row, succeeded) = fleet_status(&stub_api_server(|_| failure(403, "pods is forbidden")));
    assert!(!succeeded && row["reachable"] == false && row["state"] == "pods is forbidden", "{row}");
}

#[test]
fn a_dropped_connection_means_that_the_cluster_is_unreachable() {
    let (row, succeeded) = fleet_status(&stub_api_server(|_| Value::Null));
    assert!(!succeeded && row["state"].as_str().unwrap().starts_with("cannot reach the API server: "), "{row}");
}

#[test]
fn a_dry_run_succeeds_although_the_namespace_does_not_exist_yet() {
    let server = stub_api_server(|request| match request {
        _ if request.starts_with("GET ") => json!({"items": []}),
        _ if !request.contains("dryRun=All") => failure(400, "this is not a dry run"),
        _ if request.starts_with("PATCH /api/v1/namespaces/larder-system?") => json!({}),
        _ => failure(404, "namespace not found"),
    });
    let output = run_fleet(&server, &["rollout", "--dry-run"]);
    let progress = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && progress.contains("stub: would pin the catalog"), "{output:?}");
}

#[test]
fn a_rejected_apply_stops_the_rollout() {
    let server = stub_api_server(|request| {
        if request.starts_with("GET ") { json!({"items": []}) } else { failure(404, "no such resource") }
    });
    let output = run_fleet(&server, &["rollout"]);
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(error.contains("stub: cannot apply Namespace larder-system: no such resource"), "{output:?}");
    assert!(!output.status.success());
}
