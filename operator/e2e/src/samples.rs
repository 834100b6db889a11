//! Hands measurements to `cargo xtask bench`, when that compares those of two labs.

use std::{env, fs::OpenOptions, io::Write};

use serde_json::json;

/// Records a measurement of the lab that this process runs in. It does nothing outside a comparison.
pub fn record(measure: &str, value: f64, unit: &str) {
    if let Some(path) = env::var_os("LARDER_BENCH_SAMPLES") {
        let lab = env::var(larder_lab::NAME_VARIABLE).unwrap_or_default();
        let sample = json!({"lab": lab, "measure": measure, "value": value, "unit": unit});
        writeln!(OpenOptions::new().append(true).open(path).unwrap(), "{sample}").unwrap();
    }
}
