//! The table that compares a baseline's measurements with the working tree's. No I/O.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// One measurement, as `larder_e2e::samples` writes it.
#[derive(Deserialize)]
pub struct Sample {
    lab: String,
    measure: String,
    value: f64,
    unit: String,
}

pub fn parse(json_lines: &str) -> Result<Vec<Sample>> {
    json_lines.lines().map(|line| serde_json::from_str(line).with_context(|| format!("bad sample {line}"))).collect()
}

/// A Markdown table with a row for each measure. `labs` are the baseline's and the working tree's.
pub fn table(samples: &[Sample], labs: [&str; 2], baseline: &str) -> Result<String> {
    ensure!(!samples.is_empty(), "the benchmark recorded no sample");
    let mut table = format!("| Measure | {baseline} | Working tree | Working tree ÷ {baseline} |\n|---|---|---|---|\n");
    let mut listed = Vec::new();
    for Sample { measure, unit, .. } in samples {
        if listed.contains(&measure) {
            continue;
        }
        listed.push(measure);
        let summary = |lab: &str| {
            let values = samples.iter().filter(|it| it.lab == lab && it.measure == *measure).map(|it| it.value);
            Summary::of(values.collect()).with_context(|| format!("the lab {lab} has no sample of: {measure}"))
        };
        let (old, new) = (summary(labs[0])?, summary(labs[1])?);
        let ratio = if old.median > 0.0 { format!("{:.2}", new.median / old.median) } else { String::new() };
        table += &format!("| {measure} | {} | {} | {ratio} |\n", old.text(unit), new.text(unit));
    }
    Ok(table)
}

struct Summary {
    median: f64,
    least: f64,
    most: f64,
}

impl Summary {
    fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        Some(Self { median: *values.get(values.len() / 2)?, least: *values.first()?, most: *values.last()? })
    }

    /// The median, and the range if the samples differ.
    fn text(&self, unit: &str) -> String {
        let [median, least, most] = [self.median, self.least, self.most].map(|it| (it * 100.0).round() / 100.0);
        let range = if least < most { format!(" ({least} to {most})") } else { String::new() };
        format!("{}{range}", format!("{median} {unit}").trim_end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(rows: &[(&str, &str, f64, &str)]) -> Vec<Sample> {
        let sample = |&(lab, measure, value, unit): &(&str, &str, f64, &str)| Sample {
            lab: lab.into(),
            measure: measure.into(),
            value,
            unit: unit.into(),
        };
        rows.iter().map(sample).collect()
    }

    #[test]
    fn each_side_gets_its_median_and_the_ratio_is_new_over_old() {
        let samples = samples(&[
            ("new", "Gap", 150.0, "ms"),
            ("new", "Lost", 3.0, ""),
            ("old", "Gap", 900.0, "ms"),
            ("old", "Gap", 80.0, "ms"),
            ("old", "Gap", 100.0, "ms"),
            ("old", "Lost", 0.0, ""),
        ]);
        let table = table(&samples, ["old", "new"], "abc").unwrap();
        let rows = Vec::from_iter(table.lines().skip(2));
        assert_eq!(rows, ["| Gap | 100 ms (80 to 900) | 150 ms | 1.50 |", "| Lost | 0 | 3 |  |"]);
    }

    #[test]
    fn a_measure_that_one_side_lacks_is_an_error() {
        let error = table(&samples(&[("old", "Gap", 1.0, "ms")]), ["old", "new"], "abc").unwrap_err();
        assert_eq!(error.to_string(), "the lab new has no sample of: Gap");
        assert!(table(&[], ["old", "new"], "abc").is_err());
    }
}
