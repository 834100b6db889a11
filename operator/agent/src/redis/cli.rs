//! `larder-agent cli`

use std::{ffi::OsString, os::unix::process::CommandExt, path::Path, process::Command};

use anyhow::Context;

use super::{
    args::EngineKind,
    engine::{acl::OPERATOR_USER, connection::socket_path, ports::tls_settings},
    settings::{cache, secret::MountedSecret},
};

/// Replaces this process with valkey-cli or redis-cli, logged in as the system user.
pub fn exec_client(kind: EngineKind, follow_redirections: bool, arguments: &[OsString]) -> anyhow::Result<()> {
    let (program, secret) = (kind.program("cli"), MountedSecret::read()?);
    let state = cache::load(Path::new(cache::PATH), &secret.settings);
    let (mut client, settings) = (Command::new(&program), state.active());
    // The client follows no redirections over a Unix socket, so it needs TCP.
    if follow_redirections {
        client.args(["-c", "-p", &settings.engine_port().to_string()]);
        if let Some(tls) = &settings.tls {
            let (_, files) = tls_settings(tls)?;
            let flags = [
                ("--cacert", "tls-ca-cert-file"),
                ("--cert", "tls-client-cert-file"),
                ("--key", "tls-client-key-file"),
            ];
            let flag = |(name, path)| Some([flags.iter().find(|(_, setting)| *setting == name)?.0.to_owned(), path]);
            client.arg("--tls").args(files.into_iter().filter_map(flag).flatten());
        }
    } else {
        client.arg("-s").arg(socket_path());
    }
    client.args(["--user", OPERATOR_USER]).args(arguments).env("REDISCLI_AUTH", secret.operator_password);
    Err(client.exec()).with_context(|| format!("cannot start {program}"))
}
