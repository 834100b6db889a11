//! `cargo xtask bench peers`: one operator's figures, by a method that is the same for Larder and for the others.

mod cache;
mod contender;
mod faults;
mod footprint;

use std::{env, time::Duration};

use crate::contender::Contender;

fn main() {
    let words = Vec::from_iter(env::args().skip(1));
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        [name, "footprint", size, quiet] => {
            let quiet = Duration::from_secs(quiet.parse().unwrap());
            footprint::measure(Contender::named(name), size.parse().unwrap(), quiet)
        }
        [name, "faults", rounds] => faults::measure(Contender::named(name), rounds.parse().unwrap()),
        _ => panic!("run this through `cargo xtask bench peers`"),
    }
}
