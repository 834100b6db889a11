//! `kubectl larder import`: turns another product's settings into a manifest, and lists what it leaves behind.
//!
//! A converter takes [`settings`] out of the input and puts them into a [`draft`]. Whatever is left in the input is
//! reported, and so is whatever the lint then refuses in the draft. So nothing is dropped in silence.

mod bitnami;
mod draft;
mod memcached;
mod operators;
mod pod;
mod redis_conf;
mod settings;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use self::{draft::Draft, settings::Settings};
use crate::{files, output, yaml};

const MAX_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub struct ImportArgs {
    /// The file, or - for standard input
    file: PathBuf,
    /// The name of the new cache [default: the old resource's name, or else the release's, or else "cache"]
    #[arg(long)]
    name: Option<String>,
    /// What the file is, if that cannot be told from its content
    #[arg(long, value_enum)]
    from: Option<Format>,
    /// Add spec.follow, so that the new cache copies the old one's data
    #[arg(long)]
    follow: bool,
    /// For Helm values: the name of the old release, which its Services and its Secret are named after
    #[arg(long)]
    release: Option<String>,
    /// With --follow: the old server's host name, if it is not the usual Service
    #[arg(long, requires = "follow")]
    host: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    BitnamiRedis,
    BitnamiValkey,
    BitnamiRedisCluster,
    BitnamiValkeyCluster,
    BitnamiMemcached,
    RedisConf,
    MemcachedFlags,
}

pub fn run(args: &ImportArgs, namespace: Option<&str>) -> Result<()> {
    ensure!(!args.file.is_dir(), "{} is a directory; name one file", args.file.display());
    let (name, file) = files::read_all(std::slice::from_ref(&args.file)).next().context("no file was named")?;
    let file = file.map_err(|finding| anyhow!("{name} {}; {}", finding.cause, finding.fix))?;
    ensure!(file.text.len() <= MAX_BYTES, "{name} is larger than 1 MiB; keep only the cache's own settings");
    let drafts = convert(&file.text, args).context(name)?;
    let (has_several, mut texts) = (drafts.len() > 1, Vec::new());
    for mut draft in drafts {
        draft.name = args.name.clone().unwrap_or(draft.name);
        draft.namespace = namespace.map(String::from).or(draft.namespace);
        if args.follow {
            add_follow(&mut draft, args.host.as_deref())?;
        }
        let prefix = if has_several { format!("{}: ", draft.name) } else { String::new() };
        let (manifest, notes) = draft.finish()?;
        notes.iter().for_each(|note| output::warn(format!("{prefix}{note}")));
        texts.push(serde_saphyr::to_string(&manifest)?);
    }
    output::print(texts.join("---\n").trim_end());
    Ok(())
}

fn convert(text: &str, args: &ImportArgs) -> Result<Vec<Draft>> {
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let first = lines().next().context("has no settings")?;
    let is_flags = first.starts_with("memcached ")
        || first.trim_start_matches('-').starts_with(char::is_alphabetic) && first.starts_with('-');
    let guess = if is_flags {
        Some(Format::MemcachedFlags)
    } else {
        redis_conf::is_directive(first).then_some(Format::RedisConf)
    };
    match args.from.or(guess) {
        Some(Format::RedisConf) => return redis_conf::convert(text).map(|draft| vec![draft]),
        Some(Format::MemcachedFlags) => {
            return Ok(vec![memcached::from_flags(lines().flat_map(str::split_whitespace))]);
        }
        _ => {}
    }
    let mut documents = Vec::new();
    for document in yaml::documents(text) {
        let document = document.map_err(|it| anyhow!("line {} {}; {}", it.line, it.finding.cause, it.finding.fix))?;
        match document.to_json() {
            Value::Null => {}
            Value::Object(mut list) if list.contains_key("apiVersion") && list.contains_key("items") => {
                documents.extend(list["items"].as_array_mut().into_iter().flat_map(std::mem::take));
            }
            object @ Value::Object(_) => documents.push(object),
            _ => bail!("is neither Helm values, a resource nor a redis.conf; say what it is with --from"),
        }
    }
    if documents.iter().any(|document| document.get("apiVersion").is_some()) {
        let drafts = operators::convert(documents)?;
        ensure!(
            drafts.len() == 1 || (args.name.is_none() && args.host.is_none()),
            "has several caches, so --name and --host cannot be used"
        );
        return Ok(drafts);
    }
    let [values] = <[Value; 1]>::try_from(documents).map_err(|_| anyhow!("must have one document with values"))?;
    bitnami::convert(Settings::new(values), args.from, args.release.as_deref()).map(|draft| vec![draft])
}

fn add_follow(draft: &mut Draft, host: Option<&str>) -> Result<()> {
    ensure!(!draft.is_memcached, "Memcached cannot replicate, so --follow is not possible");
    let mut follow = draft.old_server.take();
    follow["host"] = host.map_or(follow["host"].take(), |host| json!(host));
    ensure!(
        follow["host"].is_string(),
        "--follow needs the old server's address; add --release for Helm values, or --host"
    );
    if let Some(secret) = follow["passwordSecretRef"]["name"].as_str() {
        draft.remark("spec.follow", format!("the Secret {secret} must have the old server's password"));
    }
    draft.set(&["follow"], follow, "--follow");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_imports() {
        let folder =
            walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/import/inputs")).sort_by_file_name();
        let samples = folder.into_iter().filter_map(|entry| std::fs::read_to_string(entry.ok()?.path()).ok());
        let args = ImportArgs { file: "-".into(), name: None, from: None, follow: false, release: None, host: None };
        larder_campaign::fuzz::text(&Vec::from_iter(samples), |text| {
            let drafts = convert(text, &args).unwrap_or_default();
            let is_read = !drafts.is_empty();
            // The lint is slow, and has a fuzz test of its own.
            for draft in drafts.into_iter().filter(|_| text.len() % 32 == 0) {
                let _ = draft.finish();
            }
            is_read
        });
    }
}
