//! Sentinel's discovery protocol, for applications that are configured to use Sentinel. It is read-only.

mod events;
mod pattern;
mod resp;
mod server;
mod session;
mod view;

pub use server::serve;
pub use view::SentinelView;
