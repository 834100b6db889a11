//! Converts Memcached's command line, and the values of Bitnami's chart for it.

use larder_protocol::memory::{self, MIB};
use serde_json::{Value, json};

use super::{
    draft::Draft,
    pod,
    settings::{Settings, text},
};

/// The short and the long name of each flag that is carried over, and the variable by which Bitnami's image sets it.
const FLAGS: [(&str, &str, &str); 5] = [
    ("-m", "--memory-limit", "MEMCACHED_CACHE_SIZE"),
    ("-I", "--max-item-size", "MEMCACHED_MAX_ITEM_SIZE"),
    ("-c", "--conn-limit", "MEMCACHED_MAX_CONNECTIONS"),
    ("-t", "--threads", "MEMCACHED_THREADS"),
    ("-o", "--extended", ""),
];

pub fn from_flags<'a>(words: impl Iterator<Item = &'a str>) -> Draft {
    let mut draft = Draft::new(true);
    apply_flags(words, &mut draft);
    draft
}

pub fn from_values(values: &mut Settings, draft: &mut Draft) {
    values.take("architecture");
    let replicas = values.take("replicaCount");
    draft.set(&["replicas"], if replicas.value.is_null() { json!(1) } else { replicas.as_number() }, &replicas.path);
    if values.take_flag("auth.enabled", draft) == Some(true) {
        let secret = values.take("auth.existingPasswordSecret");
        let reference =
            secret.text().map(|name| json!({"passwordSecretRef": {"name": name, "key": "memcached-password"}}));
        draft.set(&["auth"], reference.unwrap_or(json!({})), &secret.path);
        draft.remark("spec.auth", "clients log in as `default` with the text protocol, and no longer with SASL");
    } else {
        draft.remark(
            "spec.networkPolicy",
            "only pods of the cache's namespace can connect, unless you name other clients",
        );
    }
    let (mut line, variables) = (String::new(), values.take("extraEnvVars"));
    for variable in variables.items() {
        let name = variable["name"].as_str().unwrap_or_default();
        let flag = FLAGS.iter().find(|(.., known)| *known == name).map(|(flag, ..)| *flag);
        match flag.or((name == "MEMCACHED_EXTRA_FLAGS").then_some("")).zip(text(&variable["value"])) {
            Some((flag, value)) => line += &format!(" {flag} {value}"),
            None => draft.leave(&format!("{} {name}", variables.path), "only Bitnami's image reads it"),
        }
    }
    let command = [values.take("command"), values.take("args")];
    let command = Vec::from_iter(command.iter().flat_map(|it| it.items()).filter_map(text)).join(" ");
    // It starts with the program.
    command.split_whitespace().skip_while(|word| !word.starts_with('-')).for_each(|word| line += &format!(" {word}"));
    apply_flags(line.split_whitespace(), draft);
}

fn apply_flags<'a>(words: impl Iterator<Item = &'a str>, draft: &mut Draft) {
    let words = words.map(|word| word.trim_matches(['"', '\''])).filter(|word| *word != "\\");
    let (mut words, mut options, mut verbosity) =
        (words.skip_while(|word| !word.starts_with('-')).peekable(), Vec::new(), 0);
    while let Some(word) = words.next() {
        let (flag, attached) = match word.strip_prefix("--") {
            Some(_) => word.split_once('=').unwrap_or((word, "")),
            None if word.starts_with('-') => word.split_at_checked(2).unwrap_or((word, "")),
            None => {
                draft.leave("the command line", "it has a word that is neither a flag nor a flag's value");
                continue;
            }
        };
        if flag == "--verbose" || (flag == "-v" && attached.chars().all(|it| it == 'v')) {
            verbosity += 1 + attached.len();
            continue;
        }
        let value = Some(attached).filter(|it| !it.is_empty()).or_else(|| words.next_if(|it| !it.starts_with('-')));
        let value = value.unwrap_or_default().trim_matches(['"', '\'']);
        let number = value.parse::<u32>().map_or(Value::from(value), Value::from);
        match FLAGS.iter().find(|(short, long, _)| flag == *short || flag == *long).map(|(short, ..)| *short) {
            Some("-m") => draft.set(&["config", "memory"], format!("{}Mi", value.trim_end_matches(['m', 'M'])), flag),
            Some("-I") => draft.set(&["config", "maxItemSize"], quantity(value), flag),
            Some("-c") => draft.set(&["config", "maxConnections"], number, flag),
            Some("-t") => draft.set(&["config", "threads"], number, flag),
            Some(_) => options.extend(value.split(',')),
            None => {
                draft.leave(flag, "Larder sets the port, the user and the password, and has no field for other flags")
            }
        }
    }
    for file in Vec::from_iter(options.extract_if(.., |option| option.starts_with("ext_path="))) {
        draft.set(&["config", "extstore", "size"], quantity(file.rsplit(':').next().unwrap_or_default()), "ext_path");
    }
    draft.set(&["config", "extendedOptions"], (!options.is_empty()).then_some(options), "--extended");
    draft.set(&["config", "verbosity"], (verbosity > 0).then_some(verbosity), "-v");
    if let Some(needed) = pod::bytes(&draft.spec["config"]["memory"]) {
        let connections = draft.spec["config"]["maxConnections"].as_u64().unwrap_or(1024);
        pod::fit_memory_limit(draft, needed, |limit| memory::memcached_mib(limit, connections) * MIB);
    }
}

/// Memcached's units are powers of 1024, in either letter case.
fn quantity(size: &str) -> String {
    if size.ends_with(char::is_alphabetic) { size.to_ascii_uppercase() + "i" } else { size.into() }
}
