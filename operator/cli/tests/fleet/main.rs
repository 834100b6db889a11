//! `fleet` against stubs of the API server and of cosign. The cluster tests cover real rollouts.

mod many;
mod responses;

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::Command,
    thread,
};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Serves the JSON that `respond` returns for each request line and body, and returns the URL. `null` drops the connection.
fn serve(mut respond: impl FnMut(&str, Value) -> Value + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = BufReader::new(&stream);
            let head: Vec<_> =
                (&mut request).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut sent = vec![0; length.unwrap_or(0)];
            // A rollout that stops leaves requests unfinished.
            let (Some(line), Ok(())) = (head.first(), request.read_exact(&mut sent)) else { continue };
            let body = respond(line, serde_json::from_slice(&sent).unwrap_or_default());
            if !body.is_null() {
                let code = body["code"].as_u64().unwrap_or(200);
                let _ = stream.write_all(format!("HTTP/1.1 {code} Stub\r\nconnection: close\r\n\r\n{body}").as_bytes());
            }
        }
    });
    url
}

/// `kubectl larder fleet` with this file, and the folder that it runs in. `server` gives each context's URL.
fn fleet_command(mut fleet: Value, server: impl Fn(&str) -> String) -> (Command, TempDir) {
    fleet["catalog"] = json!({"image": "catalog", "publicKey": "cosign.pub"});
    let contexts = || fleet["clusters"].as_array().unwrap().iter().map(|cluster| cluster["context"].as_str().unwrap());
    let kubeconfig = json!({
        "clusters": Vec::from_iter(contexts().map(|name| json!({"name": name, "cluster": {"server": server(name)}}))),
        "contexts": Vec::from_iter(contexts().map(|name| json!({"name": name, "context": {"cluster": name}}))),
    });
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
    fs::write(directory.path().join("fleet.yaml"), fleet.to_string()).unwrap();
    let mut plugin = Command::new(env!("CARGO_BIN_EXE_kubectl-larder"));
    plugin.env_clear().env("PATH", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stubs")).current_dir(&directory);
    plugin.args(["fleet", "--kubeconfig=kubeconfig"]);
    (plugin, directory)
}
