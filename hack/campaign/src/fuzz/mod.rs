//! A mutation fuzzer: it edits valid samples at random, and shrinks any input that makes a check panic.
//!
//! A check returns whether the parser accepted the input. Some inputs must be accepted and some refused. Otherwise the
//! samples are out of date, or the mutations miss what the parser reads.

mod bytes;
mod json;

use std::{cell::Cell, fmt::Debug};

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::Value;

const MOST_EDITS: usize = 5;

#[track_caller]
pub fn bytes(samples: &[impl AsRef<[u8]>], check: impl Fn(&[u8]) -> bool) {
    run(damaged(samples), |input| check(input));
}

#[track_caller]
pub fn text(samples: &[impl AsRef<str>], check: impl Fn(&str) -> bool) {
    let inputs = damaged(&Vec::from_iter(samples.iter().map(|sample| sample.as_ref().to_owned())));
    run(inputs.prop_map(|input| String::from_utf8_lossy(&input).into_owned()), |input| check(input));
}

/// Mutates values and keeps the syntax valid, to test the code behind the JSON parser.
#[track_caller]
pub fn json(samples: &[Value], check: impl Fn(&Value) -> bool) {
    let inputs = (select(samples.to_vec()), vec(json::edit(), 0..=MOST_EDITS));
    run(inputs.prop_map(|(sample, edits)| edits.iter().fold(sample, json::apply)), check);
}

fn damaged(samples: &[impl AsRef<[u8]>]) -> BoxedStrategy<Vec<u8>> {
    let samples = select(Vec::from_iter(samples.iter().map(|sample| sample.as_ref().to_vec())));
    let inputs = (samples, vec(bytes::edit(), 0..=MOST_EDITS));
    inputs.prop_map(|(sample, edits)| edits.iter().fold(sample, bytes::apply)).boxed()
}

#[track_caller]
fn run<T: Debug>(inputs: impl Strategy<Value = T>, check: impl Fn(&T) -> bool) {
    let (seed, cases, taken) = (crate::seed(), crate::short_or_long(1000, 200_000), Cell::new(0));
    let config = Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        taken.set(taken.get() + u32::from(check(&input)));
        Ok(())
    });
    if let Err(error) = outcome {
        panic!("with --seed {seed}: {error}");
    }
    assert!((1..cases).contains(&taken.get()), "{} of {cases} inputs were accepted", taken.get());
}

#[cfg(test)]
mod tests {
    #[test]
    #[should_panic(expected = "is not a char boundary")]
    fn a_careless_slice_is_found() {
        super::text(&["db0:keys=1"], |text| text.len() > 2 && &text[..2] == "db");
    }

    #[test]
    #[should_panic(expected = "overflow")]
    fn careless_arithmetic_is_found() {
        super::json(&[serde_json::json!({"epoch": 1})], |record| {
            record["epoch"].as_u64().is_some_and(|epoch| epoch.checked_add(1).expect("overflow") > 0)
        });
    }

    #[test]
    #[should_panic(expected = "0 of")]
    fn samples_that_are_never_taken_are_no_test() {
        super::bytes(&["stale"], |_| false);
    }
}
