//! How `fleet` handles the responses of one API server.

use std::process::Output;

use serde_json::{Value, json};

use super::{fleet_command, serve};

fn stub_api_server(respond: fn(&str) -> Value) -> String {
    serve(move |request, _| respond(request))
}

fn failure(code: u16, message: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message})
}

/// Runs a `fleet` command on a fleet of this one cluster.
fn run_fleet(server: &str, arguments: &[&str]) -> Output {
    let fleet = json!({"clusters": [{"context": "stub"}], "rings": [{"name": "all", "selector": {}, "soak": "1m"}]});
    let (mut command, _files) = fleet_command(fleet, |_| server.into());
    command.args(arguments).output().unwrap()
}

/// The cluster's row in `fleet status`, and whether the command succeeded.
fn fleet_status(server: &str) -> (Value, bool) {
    let output = run_fleet(server, &["status", "--output=json"]);
    let mut rows: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    (rows[0].take(), output.status.success())
}

#[test]
fn missing_crds_mean_that_larder_is_not_installed() {
    let server =
        stub_api_server(
            |request| {
                if request.contains("/pods?") { json!({"items": []}) } else { failure(404, "not found") }
            },
        );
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
