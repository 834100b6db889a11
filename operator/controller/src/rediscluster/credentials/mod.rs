//! A cluster's passwords and certificates, and how they are stored in its system Secret. No I/O.

mod identity;
mod password_rotation;
mod ports;
mod system_secret;

pub use identity::{Identities, Identity};
pub use password_rotation::{Keyring, password_events};
pub use ports::Ports;
pub use system_secret::{Credentials, PASSWORD, SystemSecret};
