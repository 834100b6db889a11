//! Tries to break the operator. `--seed` chooses what happens, and `--long` how much of it.

mod chaos;
mod disturbed;
mod end_state;
mod proxy;
mod walk;

use fastrand::Rng;

fn dice() -> Rng {
    println!("with --seed {}", larder_campaign::seed());
    Rng::with_seed(larder_campaign::seed())
}
