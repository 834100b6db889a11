//! The names and signature types of a release. The release pipeline signs with them, and the plugin verifies them.

/// The type that cosign 3 gives to a plain signature, as opposed to an attestation.
pub const SIGNATURE: &str = "https://sigstore.dev/cosign/sign/v1";
/// The type of the attestation that lists the newest version of each channel, as `{"heads": {CHANNEL: VERSION}}`.
pub const CHANNELS_ATTESTATION: &str = "https://cache.larder.dev/channels/v1";

/// The image with the kubectl plugin. It is published beside the catalog, with the version as its tag.
pub const PLUGIN_IMAGE: &str = "kubectl-larder";

/// The cosign flags that accept only signatures from the release workflow of this GitHub repository URL.
pub fn keyless_flags(repository: &str) -> [String; 2] {
    let workflow = format!("{}/.github/workflows/release.yaml@", repository.trim_end_matches('/'));
    [
        "--certificate-oidc-issuer=https://token.actions.githubusercontent.com".into(),
        format!("--certificate-identity-regexp=^{}", regex_lite::escape(&workflow)),
    ]
}

/// An image reference, `REPOSITORY:TAG@DIGEST`. A missing tag or digest is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageReference<'a> {
    pub repository: &'a str,
    pub tag: &'a str,
    pub digest: &'a str,
}

impl<'a> ImageReference<'a> {
    pub fn parse(reference: &'a str) -> Self {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_not_taken_for_a_tag() {
        assert_eq!(
            ImageReference::parse("host:5000/a:1@sha256:0"),
            ImageReference { repository: "host:5000/a", tag: "1", digest: "sha256:0" }
        );
        assert_eq!(
            ImageReference::parse("host:5000/a"),
            ImageReference { repository: "host:5000/a", tag: "", digest: "" }
        );
    }
}
