//! Signing with cosign, and checking what it signed.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use larder_api::distribution::{SIGNATURE, keyless_flags};
use larder_lab::{Run, Toolset};
use serde_json::Value;
use tempfile::TempDir;

use super::attestations::Attestation;
use super::registry::{ImageReference, RegistryClient};

#[derive(Clone, Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct SigningIdentity {
    /// cosign's private key: a file or a KMS address. Its password is in COSIGN_PASSWORD
    #[arg(long)]
    key: Option<String>,
    /// Sign as the GitHub Actions workflow that runs this, through Sigstore's public servers
    #[arg(long)]
    keyless: bool,
}

#[derive(Clone, Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct Verifier {
    /// cosign's public key
    #[arg(long)]
    public_key: Option<PathBuf>,
    /// For keyless signatures: the address of the GitHub repository whose release workflow made them
    #[arg(long, value_name = "URL")]
    repository: Option<String>,
}

pub struct Signer {
    flags: Vec<OsString>,
    registry_client: RegistryClient,
    scratch: TempDir,
    /// Verifies this signer's signatures.
    pub verifier: Verifier,
}

fn cosign() -> Result<Command> {
    Toolset::Signing.command("cosign")
}

/// The path of a file's signature bundle or, given a name, of that attestation's bundle.
pub fn bundle_of(file: &Path, attestation: Option<&str>) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(attestation.map_or(".sigstore.json".into(), |name| format!(".{name}.sigstore.json")));
    name.into()
}

impl Signer {
    /// Fails now, and not after the build, if the key cannot be used.
    pub fn new(identity: &SigningIdentity, registry_client: RegistryClient) -> Result<Self> {
        let (scratch, mut flags) = (tempfile::tempdir()?, vec![OsString::from("--yes")]);
        let Some(key) = &identity.key else {
            let variable = |name| env::var(name).with_context(|| format!("--keyless needs GitHub Actions: no {name}"));
            let repository = format!("{}/{}", variable("GITHUB_SERVER_URL")?, variable("GITHUB_REPOSITORY")?);
            return Ok(Self {
                flags,
                registry_client,
                scratch,
                verifier: Verifier { public_key: None, repository: Some(repository) },
            });
        };
        let public_key = scratch.path().join("cosign.pub");
        let mut derive = cosign()?;
        derive.args(["public-key", "--key", key, "--outfile"]).arg(&public_key);
        derive.read().context("cannot use the signing key; is COSIGN_PASSWORD set?")?;
        flags.extend(["--key".into(), key.into()]);
        // An empty signing config and trusted root. Without them, cosign sends each signature to Sigstore's public
        // servers.
        for name in ["signing-config", "trusted-root"] {
            let file = scratch.path().join(name);
            cosign()?.args([name, "create", "--out"]).arg(&file).read()?;
            flags.extend([format!("--{name}").into(), file.into()]);
        }
        Ok(Self {
            flags,
            registry_client,
            scratch,
            verifier: Verifier { public_key: Some(public_key), repository: None },
        })
    }

    fn command(&self, verb: &str, attestation: Option<&Attestation>) -> Result<Command> {
        let mut command = cosign()?;
        command.arg(verb).args(&self.flags);
        if let Some(attestation) = attestation {
            let file = self.scratch.path().join("predicate.json");
            fs::write(&file, attestation.predicate.to_string())?;
            command.args(["--type", attestation.kind.predicate_type, "--predicate"]).arg(file);
        }
        Ok(command)
    }

    pub fn sign_image(&self, reference: &str, attestations: &[Attestation]) -> Result<()> {
        for attestation in [None].into_iter().chain(attestations.iter().map(Some)) {
            let mut command = self.command(attestation.map_or("sign", |_| "attest"), attestation)?;
            command.args(self.registry_client.insecure.then_some("--allow-http-registry"));
            command.arg(ImageReference::parse(reference).by_digest()).read()?;
        }
        Ok(())
    }

    pub fn sign_file(&self, file: &Path, attestations: &[Attestation]) -> Result<()> {
        for attestation in [None].into_iter().chain(attestations.iter().map(Some)) {
            let mut command = self.command(attestation.map_or("sign-blob", |_| "attest-blob"), attestation)?;
            command.arg("--bundle").arg(bundle_of(file, attestation.map(|it| it.kind.name))).arg(file).read()?;
        }
        Ok(())
    }
}

impl Verifier {
    fn command(&self, verb: &str) -> Result<Command> {
        let mut command = cosign()?;
        command.arg(verb);
        match (&self.public_key, &self.repository) {
            (Some(key), _) => command.arg("--insecure-ignore-tlog").arg("--key").arg(key),
            (None, repository) => command.args(keyless_flags(repository.as_deref().unwrap_or_default())),
        };
        Ok(command)
    }

    /// Checks the signature, and that there is a signed attestation of each of these types.
    pub fn check_image(&self, reference: &str, attested: &[&str], registry_client: RegistryClient) -> Result<()> {
        let mut command = self.command("verify")?;
        command
            .args(registry_client.insecure.then_some("--allow-http-registry"))
            .arg(ImageReference::parse(reference).by_digest());
        // It lists every statement that it could verify, and succeeds if there is any.
        let verified: Vec<Value> = serde_json::from_str(&command.read()?)?;
        for wanted in [SIGNATURE].iter().chain(attested) {
            ensure!(
                verified.iter().any(|it| it["critical"]["type"] == *wanted),
                "nothing of the type {wanted} is signed"
            );
        }
        Ok(())
    }

    pub fn check_file(&self, file: &Path, attested: &[&super::attestations::AttestationKind]) -> Result<()> {
        self.command("verify-blob")?.arg("--bundle").arg(bundle_of(file, None)).arg(file).read()?;
        for kind in attested {
            let bundle = bundle_of(file, Some(kind.name));
            let mut command = self.command("verify-blob-attestation")?;
            command.args(["--type", kind.predicate_type, "--bundle"]).arg(&bundle).arg(file).read()?;
            // cosign 3.0 accepts an attestation of any type.
            let envelope: Value = serde_json::from_slice(&fs::read(&bundle)?)?;
            let statement = BASE64_STANDARD.decode(envelope["dsseEnvelope"]["payload"].as_str().unwrap_or_default())?;
            let found = serde_json::from_slice::<Value>(&statement)?["predicateType"].take();
            ensure!(found == kind.predicate_type, "{} is of the type {found}", bundle.display());
        }
        Ok(())
    }
}
