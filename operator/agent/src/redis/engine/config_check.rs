//! Validates the settings that the engine reads only at its start, so that it can start without the invalid ones.

use std::{collections::BTreeMap, process::Stdio, time::Duration};

use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

use super::{refusal::truncate, startup_config};
use crate::redis::args::RedisArgs;

/// The engine exits at the first bad line. With this as the last line, it parses the config and does nothing else.
const BAD_LINE: &str = "port -1";
const TIMEOUT: Duration = Duration::from_secs(10);

/// Removes the settings that the engine cannot parse, and returns the engine's error for each.
pub async fn remove_invalid(args: &mut RedisArgs) -> BTreeMap<String, String> {
    let mut refused = BTreeMap::new();
    for (name, value) in &args.config {
        let text = startup_config::lines_of(name, value) + BAD_LINE;
        // Other failures are ignored here, since the real start reports them.
        if let Ok(Ok(printed)) = timeout(TIMEOUT, parse(&args.engine.program("server"), text)).await {
            refused.extend(parse_error(&printed).map(|error| (name.clone(), error)));
        }
    }
    args.config.retain(|name, _| !refused.contains_key(name));
    refused
}

async fn parse(program: &str, text: String) -> std::io::Result<String> {
    let mut command = Command::new(program);
    command.arg("-").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut engine = command.spawn()?;
    if let Some(mut input) = engine.stdin.take() {
        input.write_all(text.as_bytes()).await?;
    }
    Ok(String::from_utf8_lossy(&engine.wait_with_output().await?.stderr).into_owned())
}

/// The engine quotes the line, and then says what is wrong with it.
fn parse_error(printed: &str) -> Option<String> {
    let (line, error) = printed.split_once(">>> '")?.1.split_once("'\n")?;
    (line != BAD_LINE).then(|| truncate(error.trim()))
}
