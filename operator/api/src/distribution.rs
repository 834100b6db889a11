//! How a release is named and signed, for those who sign one and those who check it.

/// The type that cosign 3 gives a plain signature, to tell it from attestations.
pub const SIGNATURE: &str = "https://sigstore.dev/cosign/sign/v1";
/// The type of a catalog's attestation that gives the head of each channel, as `{"heads": {CHANNEL: VERSION}}`.
pub const CHANNELS_ATTESTATION: &str = "https://cache.larder.dev/channels/v1";

/// cosign's flags to accept only the release workflow of the GitHub repository at this address.
pub fn keyless_flags(repository: &str) -> [String; 2] {
    let workflow = format!("{}/.github/workflows/release.yaml@", repository.trim_end_matches('/'));
    [
        "--certificate-oidc-issuer=https://token.actions.githubusercontent.com".into(),
        format!("--certificate-identity-regexp=^{}", regex_lite::escape(&workflow)),
    ]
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
