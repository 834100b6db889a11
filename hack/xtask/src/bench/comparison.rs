//! The tables that compare the working tree's measurements with a baseline's, or with other operators'. No I/O.

use std::cmp::Ordering;
use std::collections::BTreeSet;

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
    for Sample { measure, unit, .. } in first_of_each_measure(samples) {
        let summary = |lab| {
            Summary::of(samples, lab, measure).with_context(|| format!("the lab {lab} has no sample of: {measure}"))
        };
        let (old, new) = (summary(labs[0])?, summary(labs[1])?);
        let ratio = if old.median > 0.0 { format!("{:.2}", new.median / old.median) } else { String::new() };
        table += &format!("| {measure} | {} | {} | {ratio} |\n", old.text(unit), new.text(unit));
    }
    Ok(table)
}

/// A Markdown table with a column for each name and lab. It says whether the first is ahead, where less is better.
pub fn ranking(samples: &[Sample], columns: &[(&str, String)]) -> String {
    let names = Vec::from_iter(columns.iter().map(|(name, _)| *name));
    let mut table =
        format!("| Measure | {} | {} is |\n|{}\n", names.join(" | "), names[0], "---|".repeat(names.len() + 2));
    for Sample { measure, unit, .. } in first_of_each_measure(samples) {
        let summaries = Vec::from_iter(columns.iter().map(|(_, lab)| Summary::of(samples, lab, measure)));
        let best_other = summaries[1..].iter().flatten().map(|it| it.median).reduce(f64::min);
        let verdict = summaries[0].as_ref().zip(best_other).map(|(own, other)| match own.median.total_cmp(&other) {
            Ordering::Less => "ahead",
            Ordering::Equal => "level",
            Ordering::Greater => "**behind**",
        });
        let cells = Vec::from_iter(summaries.iter().map(|it| it.as_ref().map_or("not run".into(), |it| it.text(unit))));
        table += &format!("| {measure} | {} | {} |\n", cells.join(" | "), verdict.unwrap_or_default());
    }
    table
}

fn first_of_each_measure(samples: &[Sample]) -> impl Iterator<Item = &Sample> {
    let mut seen = BTreeSet::new();
    samples.iter().filter(move |sample| seen.insert(&sample.measure))
}

struct Summary {
    median: f64,
    least: f64,
    most: f64,
}

impl Summary {
    fn of(samples: &[Sample], lab: &str, measure: &str) -> Option<Self> {
        let mut values =
            Vec::from_iter(samples.iter().filter(|it| it.lab == lab && it.measure == measure).map(|it| it.value));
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
    fn the_first_column_is_ranked_against_the_best_of_the_others() {
        let samples = samples(&[
            ("a", "Gap", 2.0, "s"),
            ("b", "Gap", 3.0, "s"),
            ("c", "Gap", 1.0, "s"),
            ("a", "Lost", 0.0, ""),
            ("b", "Lost", 7.0, ""),
        ]);
        let table = ranking(&samples, &["a", "b", "c"].map(|it| (it, it.to_owned())));
        let rows = Vec::from_iter(table.lines().skip(2));
        assert_eq!(rows, ["| Gap | 2 s | 3 s | 1 s | **behind** |", "| Lost | 0 | 7 | not run | ahead |"]);
    }

    #[test]
    fn a_measure_that_one_side_lacks_is_an_error() {
        let error = table(&samples(&[("old", "Gap", 1.0, "ms")]), ["old", "new"], "abc").unwrap_err();
        assert_eq!(error.to_string(), "the lab new has no sample of: Gap");
        assert!(table(&[], ["old", "new"], "abc").is_err());
    }
}
