//! TLS, for both kinds.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::OBJECT_NAME_PATTERN;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.secretName) || !has(self.dnsNames) || size(self.dnsNames) == 0")
    .message("is only for Larder's own CA; put the names into the certificate in secretName").field_path(".dnsNames"))]
pub struct Tls {
    /// A Secret in the same namespace with `tls.crt`, `tls.key` and `ca.crt`, as cert-manager writes it. If absent,
    /// Larder keeps a CA for this cache. A new certificate restarts nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(OBJECT_NAME_PATTERN))]
    pub secret_name: Option<String>,
    /// Further host names or addresses for a certificate from Larder's CA, such as a load balancer's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 253), pattern(r"^(\*\.)?[-.:a-zA-Z0-9]+$")))]
    pub dns_names: Vec<String>,
    /// Admit only clients with a certificate from a CA in `ca.crt`.
    #[serde(default)]
    pub require_client_certificate: bool,
    /// Go on serving the usual port without TLS, while the clients move.
    #[serde(default)]
    pub allow_plaintext: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertificateStatus {
    /// Its fingerprint, in hex.
    pub sha256: String,
    /// When it expires.
    #[schemars(extend("format" = "date-time"))]
    pub not_after: String,
}
