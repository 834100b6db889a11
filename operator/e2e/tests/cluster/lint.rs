//! `kubectl larder lint` and the troubleshooting page must agree with kubectl, the API server and the webhook.

use std::{collections::BTreeMap, fs, process::Command};

use kube::{api::PostParams, core::Request};
use larder_e2e::{TestEnv, items, text};
use serde_json::Value;

const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/tests/corpus");
const PAGE: &str = include_str!("../../../../docs/troubleshooting.md");

struct Answer {
    is_accepted: bool,
    message: String,
}

#[test]
fn lint_and_the_troubleshooting_page_agree_with_the_api_server() {
    let env = TestEnv::shared();
    env.kubectl(&["apply", "-f", &format!("{CORPUS}/existing.yaml")]);
    let mut messages = BTreeMap::new();
    for (file, findings) in lint("bad") {
        let Answer { is_accepted, message } = apply(&env, &file, &[]);
        let errors = paths(&findings, "error");
        assert!(!is_accepted && !errors.is_empty(), "{file}: {findings:?}, and the server says: {message}");
        let named = named_fields(&message);
        // The server names only the map for a bad label, and has no path for the rule about names.
        let is_same = |ours: &String, theirs: &String| ours == theirs || ours.starts_with(&format!("{theirs}."));
        for theirs in &named {
            assert!(errors.iter().any(|ours| is_same(ours, theirs)), "{file}: {errors:?} lacks {theirs}: {message}");
        }
        for ours in errors.iter().filter(|_| !named.is_empty()) {
            assert!(named.iter().any(|theirs| is_same(ours, theirs)), "{file}: {named:?} lacks {ours}: {message}");
        }
        messages.insert(file, message);
    }
    for (file, findings) in lint("good") {
        let (server_side, others): (Vec<_>, Vec<_>) =
            findings.into_iter().partition(|finding| text(&finding["cause"]).contains("server-side apply"));
        let Answer { is_accepted, message } = apply(&env, &file, &[]);
        assert!(
            is_accepted && paths(&others, "error").is_empty(),
            "{file}: {others:?}, and the server says: {message}"
        );
        assert_eq!(paths(&others, "warning"), named_fields(&message), "{file}");
        let answer = apply(&env, &file, &["--server-side", "--force-conflicts"]);
        assert_eq!(answer.is_accepted, server_side.is_empty(), "{file}: {}", answer.message);
    }
    // kubectl drops a part of these before the API server can see it.
    for (file, findings) in lint("lossy") {
        assert!(!paths(&findings, "error").is_empty(), "{file}");
        assert!(apply(&env, &file, &[]).is_accepted && apply(&env, &file, &["--server-side"]).is_accepted, "{file}");
    }
    messages.insert("lossy/duplicate-key.yaml".into(), refusal_as_written(&env, "lossy/duplicate-key.yaml"));
    check_page(&messages);
}

/// The findings for each file in a folder of the corpus.
fn lint(folder: &str) -> BTreeMap<String, Vec<Value>> {
    let arguments = ["larder", "lint", folder, "--against=existing.yaml", "--output=json"];
    let output = Command::new("kubectl").args(arguments).current_dir(CORPUS).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let names = fs::read_dir(format!("{CORPUS}/{folder}")).unwrap().map(|entry| entry.unwrap().file_name());
    let about = |file: &str| items(&report["findings"]).iter().filter(|it| it["file"] == file).cloned().collect();
    names.map(|name| format!("{folder}/{}", name.display())).map(|file| (file.clone(), about(&file))).collect()
}

fn apply(env: &TestEnv, file: &str, options: &[&str]) -> Answer {
    let mut kubectl = env.command(&["apply", "--dry-run=server", "-f", file]);
    let output = kubectl.args(options).current_dir(CORPUS).output().unwrap();
    Answer { is_accepted: output.status.success(), message: String::from_utf8_lossy(&output.stderr).into() }
}

/// What the API server says to a file's own bytes, under the strict validation that kubectl asks for.
fn refusal_as_written(env: &TestEnv, file: &str) -> String {
    let url = format!("/apis/cache.larder.dev/v1/namespaces/{}/redisclusters", env.namespace);
    let bytes = fs::read(format!("{CORPUS}/{file}")).unwrap();
    let mut request = Request::new(&url).create(&PostParams::default(), bytes).unwrap();
    *request.uri_mut() = format!("{url}?dryRun=All&fieldValidation=Strict").parse().unwrap();
    request.headers_mut().insert("content-type", "application/yaml".parse().unwrap());
    let answer = tokio::runtime::Runtime::new()
        .unwrap()
        .block_on(async { kube::Client::try_default().await?.request::<Value>(request).await });
    match answer {
        Err(kube::Error::Api(refusal)) => refusal.message,
        other => panic!("{file} was not refused: {other:?}"),
    }
}

fn paths(findings: &[Value], severity: &str) -> Vec<String> {
    in_order(findings.iter().filter(|it| it["severity"] == severity).filter_map(|it| it["path"].as_str()))
}

/// The field paths that a message names: in a cause, in a warning, or as an unknown field.
fn named_fields(message: &str) -> Vec<String> {
    let after = |mark: &'static str| message.split(mark).skip(1);
    let starts = ["\n* ", " is invalid: ", "Warning: "].into_iter().flat_map(after);
    let named = starts.filter_map(|rest| Some(rest.split_once(": ")?.0));
    let unknown = after("unknown field \"").filter_map(|rest| rest.split('"').next());
    in_order(named.chain(unknown).filter(|path| path.starts_with("spec") || path.starts_with("metadata")))
}

/// Normalises paths, since the API server writes a map's key sometimes after a dot and sometimes in brackets.
fn in_order<'a>(paths: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut paths: Vec<_> = paths.map(|path| path.replace('[', ".").replace(']', "")).collect();
    paths.sort();
    paths.dedup();
    paths
}

/// Each link to the corpus is followed by a block with that file's message. `…` stands for what is left out.
fn check_page(messages: &BTreeMap<String, String>) {
    let sections: Vec<_> = PAGE.split("/tests/corpus/").skip(1).collect();
    assert_eq!(sections.len(), PAGE.matches("```text").count(), "a message on the page has no example");
    for section in sections {
        let (file, rest) = section.split_once(')').unwrap();
        let quoted = rest.split_once("```text\n").and_then(|(_, block)| block.split("```").next()).unwrap();
        for part in quoted.split(['\n', '…']).map(str::trim) {
            assert!(messages[file].contains(part), "the page has {part:?} for {file}, which gives: {}", messages[file]);
        }
    }
}
