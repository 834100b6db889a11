use super::{Finding, Findings, ValidateSpec, pod::memory_limit};
use crate::{
    memcached::{Config, MemcachedSpec},
    quantity::Quantity,
};

const MIB: u64 = 1 << 20;

/// The extended options that Larder sets, each with the field that it sets them from.
const MANAGED_OPTIONS: [(&str, &str); 5] = [
    ("ext_path", "spec.config.extstore"),
    ("ssl_chain_cert", "spec.tls"),
    ("ssl_key", "spec.tls"),
    ("ssl_ca_cert", "spec.tls"),
    ("ssl_verify_mode", "spec.tls.requireClientCertificate"),
];

impl ValidateSpec for MemcachedSpec {
    fn findings(&self) -> Vec<Finding> {
        let (mut findings, resources, template) =
            (Findings::default(), self.resources.as_ref(), self.pod_template.as_ref());
        findings.pod(resources, template, "the memory for items is derived from the request, or is 64 MiB without one");
        if self.replicas == 1 {
            findings.warning("spec.replicas", "with one pod, each restart empties the whole cache", "use 2 or more");
        }
        findings.network(self.tls.as_ref(), self.network_policy.as_ref());
        findings.common_metadata(self.common_metadata.as_ref());
        if let Some(config) = &self.config {
            findings.memcached_sizes(config, memory_limit(resources, template));
            findings.extended_options(config);
        }
        findings.0
    }
}

impl Findings {
    fn memcached_sizes(&mut self, config: &Config, limit: Option<u64>) {
        let bytes = |amount: &Option<Quantity>| amount.as_ref().and_then(Quantity::units);
        let (memory, item) = (bytes(&config.memory), bytes(&config.max_item_size));
        if config.memory.is_some() && memory.is_none_or(|bytes| bytes < 2 * MIB) {
            self.error("spec.config.memory", "must be at least 2Mi", "give a unit, as in 4096Mi");
        } else if memory.zip(limit).is_some_and(|(memory, limit)| memory >= limit) {
            let fix = "raise spec.resources.limits.memory to about a fifth more, or remove this field";
            self.error("spec.config.memory", "leaves Memcached no room below the memory limit", fix);
        }
        if let Some(size) =
            config.max_item_size.as_ref().filter(|_| memory.or(limit).is_some_and(|all| item > Some(all / 2)))
        {
            let (of, field) = match memory {
                Some(_) => ("memory for items", "spec.config.memory"),
                None => ("memory limit", "spec.resources.limits.memory"),
            };
            let cause = format!("{size} is more than half of the {of}, and Memcached would not start");
            self.error("spec.config.maxItemSize", cause, format!("lower it, or raise {field}"));
        }
        let Some(extstore) = &config.extstore else { return };
        if extstore.size.units().is_none_or(|bytes| bytes < 512 * MIB) {
            self.error("spec.config.extstore.size", "must be at least 512Mi", "give a unit, as in 10Gi");
        }
        if item > Some(64 * MIB) {
            self.error("spec.config.maxItemSize", "is larger than a page of extstore", "lower it to 64Mi");
        }
    }

    fn extended_options(&mut self, config: &Config) {
        for (index, option) in config.extended_options.iter().enumerate() {
            let name = option.split('=').next().unwrap_or_default();
            if let Some((_, field)) = MANAGED_OPTIONS.iter().find(|(managed, _)| *managed == name) {
                let path = format!("spec.config.extendedOptions[{index}]");
                self.error(path, format!("{name} is set by Larder"), format!("use {field} instead"));
            }
        }
    }
}
