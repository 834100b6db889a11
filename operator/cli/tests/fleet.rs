//! How `fleet status` reports the responses of an API server, here a stub. The cluster tests cover rollouts.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
    thread,
};

use serde_json::{Value, json};

/// Serves the JSON that `respond` returns for each request line, and returns the URL. `null` drops the connection.
fn stub_api_server(respond: fn(&str) -> Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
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

/// The row that `fleet status` prints for a fleet of this one cluster, and whether the command succeeded.
fn fleet_status(server: &str) -> (Value, bool) {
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
    plugin.args(["fleet", "status", "--kubeconfig=kubeconfig", "--output=json"]).current_dir(&directory).env_clear();
    let output = plugin.output().unwrap();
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
