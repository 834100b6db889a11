//! The names and paths that the webhook server, the chart and the RBAC rules must agree on.

pub const PORT: u16 = 9443;
pub const VALIDATE_PATH: &str = "/validate";
pub const CONVERT_PATH: &str = "/convert";
/// Where OLM mounts `tls.crt` and `tls.key`. The chart uses the same folder.
pub const CERTIFICATE_DIR: &str = "/tmp/k8s-webhook-server/serving-certs";

/// The name of the webhooks' Service in the chart.
pub const SERVICE: &str = "larder-webhook";
/// The name of the ValidatingWebhookConfiguration in the chart.
pub const CONFIGURATION: &str = "larder";
/// The only CRD that has two versions, and so needs the conversion webhook.
pub const CONVERTED_CRD: &str = "memcacheds.cache.larder.dev";
/// Marks the webhook configuration and the CRD for CA injection. Its value is the namespace of the operator that should
/// inject its CA.
pub const INJECT_CA: &str = "cache.larder.dev/inject-ca";
/// The Secret in which the operator keeps its own certificate.
pub const OWN_SECRET: &str = "larder-webhook-ca";
