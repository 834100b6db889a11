//! Carries out a plan. This is the only stage that writes to the API server or sends anything to an agent.

mod backups;
mod children;
mod executor;
mod holds;
mod results;

pub use executor::Executor;
pub use holds::release_hold;
pub use results::Results;
