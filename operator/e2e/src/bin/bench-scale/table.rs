//! The rows of the result table. Each is printed as soon as it is known.

use larder_e2e::samples;

/// A row of text, which a comparison with a baseline leaves out.
pub fn note(measure: &str, result: &str) {
    println!("| {measure} | {result} | |");
}

pub fn without_target(measure: &str, result: f64, unit: &str) {
    samples::record(measure, result, unit);
    note(measure, &format!("{result:.1} {unit}"));
}

pub fn at_most(measure: &str, result: f64, target: f64, unit: &str) {
    samples::record(measure, result, unit);
    let verdict = if result <= target { "" } else { ", **missed**" };
    let (result, unit) = ((result * 100.0).round() / 100.0, format!(" {unit}"));
    println!("| {measure} | {result}{0} | {target}{0}{verdict} |", unit.trim_end());
}

pub fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}
