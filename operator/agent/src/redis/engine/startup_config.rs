//! The engine's config file. It is passed on standard input, so the replication password is in no file or argument.

use std::{fmt::Write, path::Path};

use larder_protocol::{launch::DATA_DIR, memory};

use super::{
    acl::{REPLICATION_USER, SystemUsers},
    client_limit,
    connection::socket_path,
    users::DEFAULT_AT_START,
};
use crate::redis::args::{EngineKind, RedisArgs};

const LOAD_MODULE: &str = "loadmodule";
pub const ALL_ADDRESSES: [&str; 2] = ["*", "-::*"];

/// The modules that the entrypoint of the redis or the valkey-bundle image would load.
pub fn modules_of_image(engine: EngineKind) -> Vec<String> {
    modules_in(Path::new(if engine == EngineKind::Redis { "/usr/local/lib/redis/modules" } else { "/usr/lib/valkey" }))
}

fn modules_in(directory: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let libraries =
        entries.filter(|path| path.extension().is_some_and(|extension| extension == "so") && path.is_file());
    let mut modules: Vec<String> = libraries.map(|path| path.to_string_lossy().into_owned()).collect();
    modules.sort();
    modules
}

/// Defaults first, then the user's settings, then what Larder manages: for the engine, the last line wins.
pub fn render(args: &RedisArgs, users: &SystemUsers, modules: &[String], append_only: bool) -> String {
    let mut text = String::new();
    let mut line = |words: &[&str]| text.push_str(&line(words));

    line(&["save", ""]);
    line(&["appendfsync", "everysec"]);
    line(&["repl-diskless-sync-delay", "0"]);
    line(&["replica-lazy-flush", "yes"]);
    line(&["rdb-del-sync-files", "yes"]);
    if args.engine == EngineKind::Valkey {
        // With compression, the fork of Valkey 9.0 and 9.1 grows by the size of each 10 KB value that it saves.
        line(&["rdbcompression", "no"]);
    }
    if args.memory > 0 {
        let memory = memory::redis(args.memory);
        line(&["maxmemory", &memory.maxmemory.to_string()]);
        line(&["repl-backlog-size", &memory.backlog.to_string()]);
        line(&["client-output-buffer-limit", "replica", &memory.replica_buffer.to_string(), "0", "0"]);
    }
    line(&[client_limit::SETTING, &client_limit::with_reserve(client_limit::DEFAULT)]);
    // The engine does not start if it is told to load a module twice.
    let named = args.config.get(LOAD_MODULE).map_or("", String::as_str);
    modules.iter().filter(|module| !named.contains(*module)).for_each(|module| line(&[LOAD_MODULE, module]));

    text.extend(args.config.iter().map(|(name, value)| lines_of(name, value)));
    let mut line = |words: &[&str]| text.push_str(&self::line(words));

    // The driver opens the port, once the users and the other settings are in place.
    line(&["port", "0"]);
    line(&["bind", ALL_ADDRESSES[0], ALL_ADDRESSES[1]]);
    // It would refuse all clients if `default` needs no password.
    line(&["protected-mode", "no"]);
    line(&["unixsocket", &socket_path().to_string_lossy()]);
    line(&["unixsocketperm", "600"]);
    line(&["dir", DATA_DIR]);
    line(&["appendonly", if append_only { "yes" } else { "no" }]);
    line(&["replica-announce-ip", &args.pod_ip.to_string()]);
    // A primary that drops its backlog stops counting its offset.
    line(&["repl-backlog-ttl", "0"]);
    line(&["masteruser", REPLICATION_USER]);
    line(&["masterauth", &users.replication_password]);
    line(&DEFAULT_AT_START);
    for user in users.definitions() {
        line(&["user"].into_iter().chain(user.iter().map(String::as_str)).collect::<Vec<_>>());
    }
    text
}

/// A setting from the spec. If it repeats, each value is on a line of its own.
pub fn lines_of(name: &str, values: &str) -> String {
    // The engine itself splits the value of other settings that take several words.
    let has_arguments = |value: &str| name == LOAD_MODULE && !Path::new(value).exists();
    let line_of = |value: &str| if has_arguments(value) { format!("{name} {value}\n") } else { line(&[name, value]) };
    values.split('\n').map(line_of).collect()
}

pub fn line(words: &[&str]) -> String {
    words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ") + "\n"
}

/// Quotes any text as one argument for the engine's config parser.
fn quote(word: &str) -> String {
    if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:".contains(&byte)) {
        return word.to_owned();
    }
    let mut quoted = String::from('"');
    for byte in word.bytes() {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => quoted.push(char::from(byte)),
            _ => drop(write!(quoted, "\\x{byte:02x}")),
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_start_a_line_or_a_word() {
        assert_eq!(quote("allkeys-lru"), "allkeys-lru");
        assert_eq!(quote(""), r#""""#);
        assert_eq!(quote("a\"\nreplicaof no one\\é"), r#""a\x22\x0areplicaof no one\x5c\xc3\xa9""#);
    }

    #[test]
    fn only_shared_libraries_count_as_modules() {
        let directory = tempfile::tempdir().unwrap();
        for name in ["search.so", "bloom.so", "README"] {
            std::fs::write(directory.path().join(name), "").unwrap();
        }
        let expected = ["bloom.so", "search.so"].map(|name| directory.path().join(name).display().to_string());
        assert_eq!(modules_in(directory.path()), expected);
        assert!(modules_in(&directory.path().join("absent")).is_empty());
    }
}
