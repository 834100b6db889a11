use std::time::Instant;

use anyhow::{Context, Result};

/// Announces a step, and then how long it took.
pub fn stage<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    eprintln!("==> {name}");
    let started = Instant::now();
    let outcome = work();
    eprintln!(
        "==> {name}: {} in {:.1} s",
        if outcome.is_ok() { "ok" } else { "FAILED" },
        started.elapsed().as_secs_f32()
    );
    outcome.with_context(|| name.to_owned())
}
