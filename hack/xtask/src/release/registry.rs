//! Reading from and writing to registries, with the user's Docker credentials.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
pub use larder_api::distribution::ImageReference;
use larder_lab::{Image, Run, Toolset};
use serde_json::Value;

/// How crane prints the codes for an absent tag or repository: the distribution spec's two, Harbor's, and Quay's for a deleted tag.
const ABSENT: [&str; 4] = ["MANIFEST_UNKNOWN:", "NAME_UNKNOWN:", "NOT_FOUND:", "TAG_EXPIRED:"];
/// Quay gives an account with no rights in the whole organisation these for an absent repository too.
const REFUSED: [&str; 2] = ["UNAUTHORIZED:", "DENIED:"];

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct RegistryClient {
    /// Allow registries without TLS
    #[arg(long = "insecure-registry")]
    pub insecure: bool,
}

impl RegistryClient {
    pub fn crane(self) -> Result<Command> {
        let mut crane = Toolset::Client.command("crane")?;
        crane.args(self.insecure.then_some("--insecure"));
        Ok(crane)
    }

    /// `None` only if the registry says that there is no such image. Any other failure must not lead to an overwrite.
    fn ask(self, question: &str, reference: &str) -> Result<Option<String>> {
        let has = |error: &anyhow::Error, codes: &[&str]| codes.iter().any(|code| error.to_string().contains(code));
        match self.crane()?.args([question, reference]).read() {
            Err(error) if has(&error, &ABSENT) => Ok(None),
            Err(error) if has(&error, &REFUSED) => {
                let repository = ImageReference::parse(reference).repository;
                Err(error.context(format!("cannot read {repository}: log in, or create that repository first")))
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

    /// Returns the full reference, with the registry's host and the digest.
    pub fn resolve(self, reference: &str) -> Result<String> {
        let resolved = self.crane()?.args(["digest", "--full-ref", reference]).read();
        resolved.map(|full| as_runtimes_name_it(&full)).with_context(|| format!("cannot resolve {reference}"))
    }

    /// Fails if the reference's tag is taken by another digest than its own.
    pub fn check_tag_is_free(self, reference: &str) -> Result<()> {
        let parts = ImageReference::parse(reference);
        let other = self.digest(&parts.by_tag())?.filter(|published| published != parts.digest);
        let (tag, digest) = (parts.by_tag(), parts.digest);
        ensure!(other.is_none(), "{tag} is published already, and is not {digest}: a version is never overwritten");
        Ok(())
    }

    pub fn push(self, image: &Image, reference: &str) -> Result<()> {
        eprintln!("Pushing {reference}");
        image.push(&mut self.crane()?, &ImageReference::parse(reference).by_tag())
    }

    pub fn pull(self, reference: &str, layout: &Path) -> Result<Image> {
        self.crane()?.args(["pull", "--format=oci", reference]).arg(layout).read()?;
        Ok(Image::open(layout))
    }

    /// Copies an image with all its platforms. `from` has its digest, and `to` a tag.
    pub fn copy(self, from: &str, to: &str, referrers: Referrers) -> Result<()> {
        eprintln!("Copying {from} to {to}");
        let (digest, repository) = (ImageReference::parse(from).digest, ImageReference::parse(to).repository);
        // A registry with immutable tags refuses a second write of one, even with the same digest.
        let to = if self.digest(to)?.as_deref() == Some(digest) { repository } else { to };
        let plain = self.insecure.then_some(["--from-plain-http", "--to-plain-http"]);
        let mut oras = Toolset::Signing.command("oras")?;
        oras.arg("cp").args((referrers == Referrers::Copy).then_some("--recursive"));
        oras.args(plain.into_iter().flatten()).args([from, to]).read().map(drop)
    }
}

/// What becomes of an image's signatures and attestations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Referrers {
    Copy,
    /// oras 1.2 fails on an index that has none while its platforms have some, as BuildKit's images do.
    Leave,
}

/// crane calls Docker Hub `index.docker.io`, which the mirror rules of a container runtime never match.
pub fn as_runtimes_name_it(reference: &str) -> String {
    reference.strip_prefix("index.docker.io/").map_or(reference.into(), |path| format!("docker.io/{path}"))
}

/// An image's name in a mirror: the last part of its path, under `charts/` for the chart.
pub fn name_in_mirror(reference: &str, mirror: Option<&str>) -> String {
    let Some(mirror) = mirror else { return reference.into() };
    let (parent, name) = reference.rsplit_once('/').unwrap_or(("", reference));
    format!("{}/{}{name}", mirror.trim_end_matches('/'), if parent.ends_with("/charts") { "charts/" } else { "" })
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    /// The address of a registry that has this answer for every manifest.
    fn registry(status: u16, code: &'static str) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let mut request = BufReader::new(&socket);
                // crane tries TLS first.
                if request.fill_buf().is_ok_and(|start| start.first().is_some_and(u8::is_ascii_uppercase)) {
                    let head =
                        Vec::from_iter(request.lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
                    let status = if head[0].contains("/manifests/") { status } else { 200 };
                    let body = format!(r#"{{"errors": [{{"code": "{code}", "message": "no"}}]}}"#);
                    let _ = write!(socket, "HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{body}");
                }
            }
        });
        address
    }

    #[test]
    fn only_a_registry_that_says_so_has_no_image() {
        for (status, code) in [
            (404, "MANIFEST_UNKNOWN"),
            (404, "NAME_UNKNOWN"),
            (404, "NOT_FOUND"),
            (404, "TAG_EXPIRED"),
            (403, "DENIED"),
            (401, "UNAUTHORIZED"),
        ] {
            let answer = RegistryClient { insecure: true }.digest(&format!("{}/larder:1", registry(status, code)));
            assert_eq!(answer.as_ref().ok(), (status == 404).then_some(&None), "{code}: {answer:?}");
            assert!(answer.err().is_none_or(|error| error.to_string().contains("create that repository")));
        }
    }

    #[test]
    fn docker_hub_has_the_name_that_runtimes_match() {
        assert_eq!(as_runtimes_name_it("index.docker.io/library/redis"), "docker.io/library/redis");
    }

    #[test]
    fn the_chart_and_the_operator_keep_apart() {
        assert_eq!(name_in_mirror("a:1/b/larder:1@sha256:0", Some("m/x/")), "m/x/larder:1@sha256:0");
        assert_eq!(name_in_mirror("a/b/charts/larder:1", Some("m")), "m/charts/larder:1");
    }
}
