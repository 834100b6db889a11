//! How a release is signed, for those who sign one and those who check it.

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
