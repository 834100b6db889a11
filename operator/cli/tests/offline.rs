//! The commands that work without a Kubernetes cluster. `lint` has its own tests.

use std::{
    io::Write,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-larder");

/// Whether it succeeded, and all that it printed.
fn trace(arguments: &[&str], input: &[u8]) -> (bool, String) {
    let mut command = Command::new(PLUGIN);
    command.args(["trace", "-"]).args(arguments).env("KUBECONFIG", "/nonexistent");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn line(second: u32, trace: &str, event: &str, message: &str) -> String {
    let timestamp = format!("2026-01-01T00:00:{second:02}Z");
    json!({"timestamp": timestamp, "level": if event == "crash" { "WARN" } else { "INFO" }, "message": message,
        "service_name": "larder-agent", "trace_id": trace, "event": event, "namespace": "a", "resource": "shop", "pod": "shop-redis-0"})
    .to_string()
}

#[test]
fn saved_logs_are_put_in_order_and_what_is_not_ours_is_skipped() {
    let (crash, promotion) = (line(1, "aa", "crash", "it ended"), line(3, "aa", "promotion", "it took over"));
    let other = line(2, "bb", "settings", "x\n└─ forged\x1b[2J");
    let foreign =
        r#"{"timestamp": "2026-01-01T00:00:00Z", "level": "WARN", "message": "foreign", "service_name": "mesh"}"#;
    let text = format!("\u{feff}[pod/a/cache] {promotion}\r\nplain\n{{\"cut\n{foreign}\n{other}\n{crash}\n{crash}");
    let input = [b"\xff\0\n", text.as_bytes()].concat();

    let (succeeded, tree) = trace(&[], &input);
    assert!(
        succeeded && tree.contains("crash +0.0 ms → promotion +2.00 s") && tree.matches("it ended").count() == 1,
        "{tree}"
    );
    assert!(!tree.contains("foreign") && !tree.contains('\x1b') && !tree.contains("\n└─ forged"), "{tree}");
    let failed: Value = serde_json::from_str(&trace(&["--errors", "-o", "json"], &input).1).unwrap();
    assert_eq!((&failed["trace_id"], &failed["title"]), (&json!("aa"), &json!("failover")));
    for narrower in [["pages"], ["--namespace=b"], ["--since=1h"], ["--id=c"]] {
        assert!(trace(&narrower, &input).1.starts_with("warning: no matching changes"), "{narrower:?}");
    }
    let (succeeded, complaint) = trace(&[], b"plain\n");
    assert!(!succeeded && complaint.contains("no Larder log lines"), "{complaint}");
}

#[test]
fn commands_flags_and_their_values_are_completed() {
    let helper = |words: &[&str]| {
        String::from_utf8(
            Command::new(PLUGIN).arg0("/bin/kubectl_complete-larder").args(words).output().unwrap().stdout,
        )
        .unwrap()
    };
    assert_eq!(helper(&["s"]), "status\nswitchover\nstandby\n:4\n");
    assert_eq!(helper(&["trace", "shop", "--err"]), "--errors\n:4\n");
    assert_eq!(helper(&["status", "-o", ""]), "text\njson\n:4\n");
    let script = format!(
        "source <('{PLUGIN}' completion bash); COMP_WORDS=(kubectl-larder trace --err); COMP_CWORD=2
        $(complete -p kubectl-larder | grep -o '_kubectl[^ ]*') kubectl-larder --err trace; echo $COMPREPLY"
    );
    assert_eq!(
        String::from_utf8(Command::new("bash").args(["-c", &script]).output().unwrap().stdout).unwrap(),
        "--errors\n"
    );
}
