//! Signs Helm's provenance file. `helm package --sign` would put the current time into it, and so change the chart's
//! digest on each run.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use larder_lab::{Run, Toolset};
use tempfile::TempDir;

pub const PASSPHRASE_VARIABLE: &str = "LARDER_PGP_PASSPHRASE";

/// A keyring of its own, so that the user's is neither read nor changed.
pub struct Pgp(TempDir);

impl Pgp {
    pub fn empty() -> Result<Self> {
        let pgp = Self(tempfile::tempdir()?);
        fs::write(pgp.0.path().join("passphrase"), std::env::var(PASSPHRASE_VARIABLE).unwrap_or_default())?;
        Ok(pgp)
    }

    /// Fails now, and not after the build, if the key cannot sign.
    pub fn with_key(secret_key: &Path) -> Result<Self> {
        let pgp = Self::empty()?;
        let usable = pgp.gpg()?.arg("--import").arg(secret_key).read().and_then(|_| pgp.clear_sign("trial", 0));
        usable.with_context(|| format!("cannot sign with {}; is {PASSPHRASE_VARIABLE} set?", secret_key.display()))?;
        Ok(pgp)
    }

    pub fn gpg(&self) -> Result<Command> {
        let mut gpg = Toolset::Signing.command("gpg")?;
        gpg.args(["--batch", "--no-tty", "--pinentry-mode=loopback", "--homedir"]).arg(self.0.path());
        gpg.arg("--passphrase-file").arg(self.0.path().join("passphrase"));
        Ok(gpg)
    }

    /// `seconds` is the Unix time to sign at. With an RSA key, the same inputs give the same bytes.
    pub fn provenance(&self, chart_yaml: &str, archive: &str, sha256: &str, seconds: u64) -> Result<String> {
        self.clear_sign(&format!("{chart_yaml}\n...\nfiles:\n  {archive}: sha256:{sha256}\n"), seconds)
    }

    fn clear_sign(&self, text: &str, seconds: u64) -> Result<String> {
        // No signature may be older than its key.
        let keys = self.gpg()?.args(["--list-secret-keys", "--with-colons"]).read()?;
        let dated = keys.lines().filter(|line| ["sec:", "ssb:", "uid:"].iter().any(|it| line.starts_with(it)));
        let created = dated.filter_map(|line| line.split(':').nth(5)?.parse::<u64>().ok()).max();
        let time = format!("--faked-system-time={}!", seconds.max(created.context("it has no secret key")?));
        Ok(self.gpg()?.args([&time, "--digest-algo=SHA512", "--clearsign"]).feed(text)? + "\n")
    }
}

impl Drop for Pgp {
    fn drop(&mut self) {
        let stop = |mut gpgconf: Command| gpgconf.arg("--homedir").arg(self.0.path()).args(["--kill", "all"]).read();
        let _ = Toolset::Signing.command("gpgconf").and_then(stop);
    }
}
