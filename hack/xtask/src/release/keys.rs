//! `cargo xtask keys`: the two key pairs that a release from a laptop needs.

use std::env;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result};
use larder_lab::{Run, Toolset};

use super::pgp::Pgp;

/// The folder must be new, so that no key is ever replaced.
pub fn generate(folder: &Path) -> Result<()> {
    DirBuilder::new().mode(0o700).create(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let password = env::var_os("COSIGN_PASSWORD").unwrap_or_default();
    let mut cosign = Toolset::Signing.command("cosign")?;
    cosign.current_dir(folder).env("COSIGN_PASSWORD", password).arg("generate-key-pair").read()?;
    // Helm 3 reads neither newer kinds of key, nor an armoured keyring.
    let pgp = Pgp::empty()?;
    pgp.gpg()?.args(["--quick-generate-key", "Larder charts", "rsa3072", "sign", "never"]).read()?;
    pgp.gpg()?.arg("--output").arg(folder.join("chart.key")).args(["--armor", "--export-secret-keys"]).read()?;
    pgp.gpg()?.arg("--output").arg(folder.join("chart.gpg")).arg("--export").read()?;
    eprintln!("Keep cosign.key and chart.key in {} secret; publish cosign.pub and chart.gpg.", folder.display());
    Ok(())
}
