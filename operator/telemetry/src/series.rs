//! Metrics that are computed at each scrape, so that a series disappears together with the thing that it describes.

use std::fmt;

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, MetricEncoder, text},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge},
    registry::Registry,
};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub type Labels = Vec<(&'static str, String)>;

/// Each metric becomes text when it is added, since its labels take several times as much memory.
#[derive(Debug, Default)]
pub struct MetricSet(String);

#[derive(Debug)]
struct Metric {
    name: &'static str,
    help: &'static str,
    series: Vec<(Labels, f64)>,
}

impl MetricSet {
    /// A name that ends in `_total` makes a counter, and any other a gauge. A metric with no series is omitted.
    pub fn add(&mut self, name: &'static str, help: &'static str, series: impl IntoIterator<Item = (Labels, f64)>) {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Metric { name, help, series: series.into_iter().collect() }));
        let _ = text::encode_registry(&mut self.0, &registry);
    }

    pub fn add_one(&mut self, name: &'static str, help: &'static str, value: Option<f64>) {
        self.add(name, help, value.map(|value| (Vec::new(), value)));
    }

    /// The body of the response to a scrape, including the metrics in `others`.
    pub fn encode(mut self, others: &Registry) -> String {
        let _ = text::encode(&mut self.0, others);
        self.0
    }
}

impl Collector for Metric {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Self { name, help, series } = self;
        if series.is_empty() {
            return Ok(());
        }
        let counter = name.strip_suffix("_total");
        let kind = if counter.is_some() { MetricType::Counter } else { MetricType::Gauge };
        let mut metric = encoder.encode_descriptor(counter.unwrap_or(name), help, None, kind)?;
        let encode = |value: f64, encoder: MetricEncoder| match counter {
            Some(_) => ConstCounter::new(value).encode(encoder),
            None => ConstGauge::new(value).encode(encoder),
        };
        // Encode an unlabelled series directly, or it would get a pair of empty braces.
        if let [(labels, value)] = series.as_slice()
            && labels.is_empty()
        {
            return encode(*value, metric);
        }
        for (labels, value) in series {
            // The encoder escapes nothing, and a label can hold any text, such as the name of a module's command.
            let plain = |text: &str| text.replace(|it: char| matches!(it, '"' | '\\') || it.is_control(), "_");
            let labels: Labels = labels.iter().map(|(name, text)| (*name, plain(text))).collect();
            encode(*value, metric.encode_family(&labels)?)?;
        }
        Ok(())
    }
}

/// Parses the series of one metric from a scrape. Each is the text between the braces, and the value.
pub fn read<'a>(answer: &'a str, name: &'a str) -> impl Iterator<Item = (&'a str, f64)> {
    answer.lines().filter_map(move |line| {
        let (labels, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
        let labels = if labels.is_empty() { labels } else { labels.strip_prefix('{')?.strip_suffix('}')? };
        Some((labels, value.parse().ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_add_a_series() {
        let mut snapshot = MetricSet::default();
        snapshot.add("calls_total", "Calls", [(vec![("cmd", "a\"} 1\nup 7\\".into())], 2.0)]);
        snapshot.add_one("up", "Whether it is", Some(1.0));
        snapshot.add_one("up_since", "Absent", None);
        let answer = snapshot.encode(&Registry::default());
        assert_eq!(read(&answer, "calls_total").collect::<Vec<_>>(), [("cmd=\"a_} 1_up 7_\"", 2.0)]);
        assert_eq!(read(&answer, "up").collect::<Vec<_>>(), [("", 1.0)]);
        assert!(answer.contains("\nup 1.0\n"), "{answer}");
        assert!(answer.contains("# TYPE calls counter") && !answer.contains("up_since") && answer.ends_with("# EOF\n"));
    }
}
