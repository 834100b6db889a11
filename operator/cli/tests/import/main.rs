//! `kubectl larder import`, run as a user would. `LARDER_RECORD=1` writes the files in expected/ anew.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/import").join(name)
}

fn input(name: &str) -> String {
    fs::read_to_string(folder("inputs").join(name)).unwrap()
}

/// Returns whether it succeeded, its standard output and its standard error.
fn plugin(arguments: &[&str], input: &str) -> (bool, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-larder"));
    command.args(arguments).arg("-").env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn each_input_gives_its_manifest_which_passes_the_lint_and_has_no_password() {
    for (name, flags) in [
        ("memcached.yaml", "--name=pages"),
        ("ot.yaml", "--follow"),
        ("redis-cluster.yaml", "--follow --release=wide"),
        ("redis-with-sentinel.yaml", "--follow --release=carts"),
        ("redis.conf", "--follow --host=192.0.2.7"),
        ("spotahome.yaml", "--follow"),
        ("valkey-as-dependency.yaml", "--follow --release=shop"),
    ] {
        let (succeeded, manifest, notes) =
            plugin(&Vec::from_iter(["import"].into_iter().chain(flags.split(' '))), &input(name));
        assert!(succeeded, "{name}: {notes}");
        let (passes, said, _) = plugin(&["lint"], &manifest);
        assert!(passes, "{name}: {said}");
        let (all, path) = (format!("{notes}\n{manifest}"), folder("expected").join(name).with_extension("txt"));
        assert!(!all.contains("hunter2"), "{all}");
        if env::var_os("LARDER_RECORD").is_some() {
            fs::write(&path, &all).unwrap();
        }
        assert_eq!(all, fs::read_to_string(path).unwrap(), "{name}");
    }
}

#[test]
fn line_endings_letter_case_quotes_and_comments_change_nothing() {
    let conf: &[_] = &[
        ("save", "SAVE"),
        ("2gb", "2GB # half"),
        ("noeviction", "'NoEviction'"),
        ("flushdb", "\"FLUSHDB\""),
        ("port ", "  port\t"),
    ];
    let values: &[_] = &[
        ("replicaCount: 3", "replicacount: '3' # pods"),
        ("enabled: true", "enabled: \"True\""),
        ("FLUSHALL", "'flushall'"),
        (": hard", ": Hard"),
    ];
    for (name, changes) in [("redis.conf", conf), ("redis-with-sentinel.yaml", values)] {
        let clean = plugin(&["import"], &input(name));
        let changed = changes.iter().fold(input(name), |text, (from, to)| text.replace(from, to));
        for ending in ["\n", "\r\n", "\r"] {
            assert_eq!(plugin(&["import"], &format!("\u{feff}{}", changed.replace('\n', ending))), clean);
        }
    }
}

#[test]
fn what_cannot_be_imported_is_named() {
    for (flag, text, cause) in [
        ("--name=a", "# nothing\n", "has no settings"),
        ("--name=a", "auth: {enabled: true}\n", "say which with --from"),
        ("--name=a", "port 1\nrequirepass \"open\n", "line 2 has a quote that is not closed"),
        ("--name=a", "apiVersion: v1\nkind: Pod\n", "has no RedisFailover"),
        ("--name=A", "port 1\n", "metadata.name"),
        ("--follow", "master: {}\n", "add --release"),
        ("--follow", "-m 64\n", "Memcached cannot replicate"),
    ] {
        let (succeeded, manifest, said) = plugin(&["import", flag], text);
        assert!(!succeeded && manifest.is_empty() && said.contains(cause), "{text}: {said}");
    }
}
