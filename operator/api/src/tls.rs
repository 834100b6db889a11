//! `spec.tls`, which both RedisCluster and Memcached have.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::OBJECT_NAME_PATTERN;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.secretName) || !has(self.dnsNames) || size(self.dnsNames) == 0")
    .message("cannot be combined with secretName; add the names to your own certificate instead")
    .field_path(".dnsNames"))]
pub struct TlsConfig {
    /// The Secret, in the same namespace, that holds your certificate in `tls.crt`, `tls.key` and `ca.crt`, as
    /// cert-manager writes it. Renewing the certificate restarts no pod. If absent, Larder creates a CA for this cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(OBJECT_NAME_PATTERN))]
    pub secret_name: Option<String>,
    /// Additional host names or IP addresses for the certificate that Larder issues, such as those of a load balancer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 253), pattern(r"^(\*\.)?[-.:a-zA-Z0-9]+$")))]
    pub dns_names: Vec<String>,
    /// If true, clients must present a certificate from a CA in `ca.crt`.
    #[serde(default)]
    pub require_client_certificate: bool,
    /// If true, the usual port stays open without TLS. Use it while you move clients to the TLS port.
    #[serde(default)]
    pub allow_plaintext: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertificateStatus {
    /// The SHA-256 fingerprint of the certificate, in hex.
    pub sha256: String,
    /// When the certificate expires.
    #[schemars(extend("format" = "date-time"))]
    pub not_after: String,
}
