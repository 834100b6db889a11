//! Tries to break the operator. `--seed` chooses what happens, and `--long` how much of it.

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
