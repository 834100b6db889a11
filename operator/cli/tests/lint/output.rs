//! What scripts and terminals get.

use serde_json::json;

use crate::{RunResult, Workdir, manifest};

#[test]
fn text_and_json_say_the_same() {
    let workdir = Workdir::new();
    workdir.put("shop.yaml", manifest("name: shop", "replicas: '3'"));
    assert_eq!(
        workdir.lint(&["shop.yaml"]).text,
        "shop.yaml:4: error: spec.replicas: must be an integer, but is a string; remove the quotes\n\
         1 resource checked: 1 error, 0 warnings\n"
    );
    let finding = json!({
        "file": "shop.yaml", "line": 4, "resource": "RedisCluster/shop", "severity": "error", "path": "spec.replicas",
        "cause": "must be an integer, but is a string", "fix": "remove the quotes",
    });
    assert_eq!(
        workdir.lint(&["shop.yaml", "-o", "json"]).json(),
        json!({"resources": 1, "updates": 0, "errors": 1, "warnings": 0, "findings": [finding]})
    );
}

#[test]
fn neither_a_manifest_nor_its_file_name_steers_the_terminal() {
    const ESCAPED: &str = r#""\e[2J\nforged\u009b\u202e""#;
    let (workdir, name) = (Workdir::new(), "\u{1b}[2J\nforged\u{202e}.yaml");
    let spec = format!("{ESCAPED}: 1, engine: {ESCAPED}, version: {ESCAPED}");
    workdir.put(name, manifest(&format!("name: {ESCAPED}"), &spec));
    for (arguments, code) in [(&["."][..], 1), (&[".", "-o", "json"], 1), (&[".", "--against", &name[..9]], 2)] {
        let result = workdir.lint(arguments);
        result.expect(code, "forg");
        assert!(!result.text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{:?}", result.text);
        assert!(!result.text.contains("\nforg"), "{:?}", result.text);
    }
}

#[test]
fn a_closed_pipe_does_not_change_the_exit_code() {
    let workdir = Workdir::new();
    workdir.put("shop.yaml", manifest("name: shop", "replicas: 0"));
    for format in ["text", "json"] {
        let (_, writer) = std::io::pipe().unwrap();
        let result = RunResult::from(workdir.command(&["shop.yaml", "-o", format]).stdout(writer).output().unwrap());
        assert_eq!((result.code, result.text.as_str()), (1, ""));
    }
}
