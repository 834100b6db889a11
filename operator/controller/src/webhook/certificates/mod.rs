//! The certificate that the webhooks serve: the operator's own, or files that cert-manager or OLM keep.

mod ca_injection;
mod issue;
mod mounted;
mod own;
mod rotation;
mod serving;

pub use mounted::follow_files;
pub use own::CertificateRotator;
pub use serving::ServingCertificate;
