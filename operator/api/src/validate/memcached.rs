use super::{Finding, Findings, ValidateSpec, pod::memory_limit};
use crate::memcached::MemcachedSpec;

impl ValidateSpec for MemcachedSpec {
    fn findings(&self) -> Vec<Finding> {
        let (mut findings, resources, template) =
            (Findings::default(), self.resources.as_ref(), self.pod_template.as_ref());
        findings.pod(resources, template, "the memory for items is derived from the request, or is 64 MiB without one");
        if self.replicas == 1 {
            findings.warning("spec.replicas", "with one pod, each restart empties the whole cache", "use 2 or more");
        }
        findings.network(self.tls.as_ref(), self.network_policy.as_ref());
        let item_size = self.config.as_ref().and_then(|config| config.max_item_size.as_ref());
        if let Some((size, limit)) = item_size.zip(memory_limit(resources, template))
            && size.units() > Some(limit / 2)
        {
            let cause = format!("{size} is more than half of the memory limit, and Memcached would not start");
            findings.error("spec.config.maxItemSize", cause, "lower it, or raise spec.resources.limits.memory");
        }
        findings.0
    }
}
