//! The seed and the length of the randomised tests, and a fuzzer. `cargo xtask test` sets both from `--seed` and
//! `--long`.

pub mod fuzz;

use std::env;

/// The seed is 0 unless `--seed` is given, so that a default run fails only because the code changed.
pub fn seed() -> u64 {
    env::var("LARDER_TEST_SEED").map_or(0, |seed| seed.parse().expect("LARDER_TEST_SEED is a whole number"))
}

/// Returns `long` under `--long`, and otherwise `short`.
pub fn short_or_long<T>(short: T, long: T) -> T {
    if env::var("LARDER_TEST_LONG").is_ok_and(|long| long == "true") { long } else { short }
}
