use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram};

use crate::observability::{Labels, Metrics, durations};

pub struct WebhookMetrics {
    pub latency: Family<Labels, Histogram>,
    pub reviews: Family<Labels, Counter>,
    pub conversions: Family<Labels, Counter>,
    pub failed_conversions: Counter,
    /// It has no series until there is a certificate, since 0 would look like one that has expired.
    pub expiry: Family<Labels, Gauge>,
}

impl WebhookMetrics {
    pub fn register(to: &Metrics) -> Self {
        let metrics = Self {
            latency: to.add_with("controller_runtime_webhook_latency_seconds", "The time of a webhook", durations()),
            reviews: to.add("larder_admission_reviews", "Admission reviews, by the version that they were sent in"),
            conversions: to.add("larder_conversions", "Objects converted between versions"),
            failed_conversions: to.add("larder_conversion_failures", "Conversion requests that failed"),
            expiry: to.add("larder_certificate_expiry_timestamp_seconds", "When a certificate in use expires"),
        };
        // A counter that first appears as 1 has no rate.
        for kind in ["RedisCluster", "Memcached"] {
            let labels = vec![("kind", kind.into()), ("version", "v1".into()), ("result", "refused".into())];
            drop(metrics.reviews.get_or_create(&labels));
        }
        metrics
    }

    pub fn timed<T>(&self, path: &str, work: impl FnOnce() -> T) -> T {
        let (started, result) = (std::time::Instant::now(), work());
        self.latency.get_or_create(&vec![("webhook", path.into())]).observe(started.elapsed().as_secs_f64());
        result
    }
}

/// Anyone can call a webhook, so a label takes only values that are known.
pub fn one_of(known: &[&str], value: &str) -> String {
    if known.contains(&value) { value } else { "other" }.into()
}

pub fn version_label(version: &str) -> String {
    one_of(&["v1", "v1alpha1"], version.rsplit('/').next().unwrap_or_default())
}
