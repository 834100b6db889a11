//! What the randomised tests share. `cargo xtask test` sets the variables from `--seed` and `--long`.

pub mod fuzz;

use std::env;

/// The same unless one is asked for, so that a run fails only for a change.
pub fn seed() -> u64 {
    env::var("LARDER_TEST_SEED").map_or(0, |seed| seed.parse().expect("LARDER_TEST_SEED is a whole number"))
}

/// One of the two, by the length of this run.
pub fn short_or_long<T>(short: T, long: T) -> T {
    if env::var("LARDER_TEST_LONG").is_ok_and(|long| long == "true") { long } else { short }
}
