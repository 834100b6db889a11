//! Reading from and writing to registries, with the user's Docker credentials.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use larder_lab::{Image, Run, Toolset};
use serde_json::Value;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Registries {
    /// Allow registries without TLS
    #[arg(long = "insecure-registry")]
    pub insecure: bool,
}

/// `REPOSITORY:TAG@DIGEST`, where either of the last two may be missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts<'a> {
    pub repository: &'a str,
    pub tag: &'a str,
    pub digest: &'a str,
}

impl<'a> Parts<'a> {
    pub fn of(reference: &'a str) -> Self {
        let (name, digest) = reference.split_once('@').unwrap_or((reference, ""));
        let (repository, tag) = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, ""));
        Self { repository, tag, digest }
    }

    pub fn by_tag(&self) -> String {
        format!("{}:{}", self.repository, self.tag)
    }

    pub fn by_digest(&self) -> String {
        format!("{}@{}", self.repository, self.digest)
    }
}

impl Registries {
    pub fn crane(self) -> Result<Command> {
        let mut crane = Toolset::Client.command("crane")?;
        crane.args(self.insecure.then_some("--insecure"));
        Ok(crane)
    }

    /// `None` only if the registry says that there is no such image. Any other failure must not lead to an overwrite.
    fn ask(self, question: &str, reference: &str) -> Result<Option<String>> {
        match self.crane()?.args([question, reference]).read() {
            Err(error) if ["MANIFEST_UNKNOWN", "NAME_UNKNOWN"].iter().any(|it| error.to_string().contains(it)) => {
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    pub fn digest(self, reference: &str) -> Result<Option<String>> {
        self.ask("digest", reference)
    }

    pub fn manifest(self, reference: &str) -> Result<Option<Value>> {
        Ok(self.ask("manifest", reference)?.map(|text| serde_json::from_str(&text)).transpose()?)
    }

    /// With the registry's host, and by digest.
    pub fn resolve(self, reference: &str) -> Result<String> {
        let resolved = self.crane()?.args(["digest", "--full-ref", reference]).read();
        resolved.with_context(|| format!("cannot resolve {reference}"))
    }

    /// Fails if the reference's tag is taken by another digest than its own.
    pub fn check_is_free(self, reference: &str) -> Result<()> {
        let parts = Parts::of(reference);
        let other = self.digest(&parts.by_tag())?.filter(|published| published != parts.digest);
        let (tag, digest) = (parts.by_tag(), parts.digest);
        ensure!(other.is_none(), "{tag} is published already, and is not {digest}: a version is never overwritten");
        Ok(())
    }

    pub fn push(self, image: &Image, reference: &str) -> Result<()> {
        eprintln!("Pushing {reference}");
        image.push(&mut self.crane()?, &Parts::of(reference).by_tag())
    }

    pub fn pull(self, reference: &str, layout: &Path) -> Result<Image> {
        self.crane()?.args(["pull", "--format=oci", reference]).arg(layout).read()?;
        Ok(Image::open(layout))
    }

    /// With every platform, and with what refers to it: its signatures and attestations.
    pub fn copy(self, from: &str, to: &str) -> Result<()> {
        eprintln!("Copying {from} to {to}");
        let plain = self.insecure.then_some(["--from-plain-http", "--to-plain-http"]);
        let mut oras = Toolset::Signing.command("oras")?;
        oras.args(["cp", "--recursive"]).args(plain.into_iter().flatten()).args([from, to]).read().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_not_taken_for_a_tag() {
        assert_eq!(
            Parts::of("host:5000/a:1@sha256:0"),
            Parts { repository: "host:5000/a", tag: "1", digest: "sha256:0" }
        );
        assert_eq!(Parts::of("host:5000/a"), Parts { repository: "host:5000/a", tag: "", digest: "" });
    }
}
