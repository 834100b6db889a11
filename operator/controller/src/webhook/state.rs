use super::metrics::WebhookMetrics;
use crate::images::Images;

/// What the handlers of both webhooks share.
pub struct State {
    pub images: Images,
    pub metrics: WebhookMetrics,
}
