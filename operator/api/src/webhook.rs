//! The names that the webhooks, their configuration and the operator's rights share.

pub const PORT: u16 = 9443;
pub const VALIDATE_PATH: &str = "/validate";
pub const CONVERT_PATH: &str = "/convert";
/// Where OLM mounts `tls.crt` and `tls.key`. The chart uses the same folder.
pub const CERTIFICATE_DIR: &str = "/tmp/k8s-webhook-server/serving-certs";

/// The chart's Service.
pub const SERVICE: &str = "larder-webhook";
/// The chart's ValidatingWebhookConfiguration.
pub const CONFIGURATION: &str = "larder";
/// The one CRD that has two versions.
pub const CONVERTED_CRD: &str = "memcacheds.cache.larder.dev";
/// On the configuration and the CRD: the namespace of the operator that is to fill in its own CAs.
pub const INJECT_CA: &str = "cache.larder.dev/inject-ca";
/// The Secret in which the operator keeps its own certificate.
pub const OWN_SECRET: &str = "larder-webhook-ca";
