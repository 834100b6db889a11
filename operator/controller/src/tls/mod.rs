//! The certificates that caches serve: from a user's Secret, or from a CA that the operator keeps for each cache.

mod authority;
mod certificate;
mod chain;
mod link;

pub use authority::{BACKDATED, parameters};
pub use certificate::{Certificate, CertificateSource};
pub use link::link_certificate;
