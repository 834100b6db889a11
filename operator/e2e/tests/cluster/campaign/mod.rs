//! Randomised tests and fault injection. `--seed` chooses the faults, and `--long` runs more of them.

mod chaos;
mod end_state;
mod fault_injection;
mod proxy;
mod walk;

use fastrand::Rng;

fn rng() -> Rng {
    println!("with --seed {}", larder_campaign::seed());
    Rng::with_seed(larder_campaign::seed())
}
