use super::{
    Finding, Findings, ValidateSpec, VersionContext,
    series::{self, ReleaseSeries},
    settings,
};
use crate::{
    external::ExternalType,
    redis::{RedisClusterSpec, ServiceConfig, ServiceType},
};

/// Some settings reach the pod in one environment variable, which Linux limits to 128 KiB.
pub const MAX_CONFIG_BYTES: usize = 32 * 1024;

impl ValidateSpec for RedisClusterSpec {
    fn findings(&self) -> Vec<Finding> {
        let (mut findings, resources, template) =
            (Findings::default(), self.resources.as_ref(), self.pod_template.as_ref());
        findings.pod(resources, template, "the engine may take most of its node's memory");
        if self.replicas == 1 {
            let loss = if self.storage.is_some() { "" } else { ", and the loss of its node loses all data" };
            findings.warning("spec.replicas", format!("with one pod there is no failover{loss}"), "use 2 or more");
        }
        if let Some(service) = &self.service {
            if self.shards.is_some() && service.service_type != ServiceType::ClusterIP {
                let cause = "is not enough for outside clients, because shards redirect them to the pods' names";
                findings.warning("spec.service.type", cause, "use spec.external instead");
            }
            findings.service("spec.service", service);
        }
        findings.common_metadata(self.common_metadata.as_ref());
        if self.shards.is_some()
            && self.image.is_none()
            && self.version.as_deref().is_some_and(series::loses_moved_keys)
        {
            findings.error("spec.version", "can lose keys when slots move between shards", "use 7.0.13 or later");
        }
        self.storage.iter().for_each(|storage| findings.amount("spec.storage.size", &storage.size));
        findings.users(self);
        if let Some((name, least)) = self.unreachable_replica_minimum() {
            let cause = format!("is {least}, but spec.replicas is {}, so every write would be refused", self.replicas);
            let fix = format!("lower it, or run at least {} pods", least + 1);
            findings.error(format!("spec.config[{name}]"), cause, fix);
        }
        if let Some(major) = self
            .version
            .as_ref()
            .filter(|it| self.image.is_none() && !it.split('-').next().unwrap_or_default().contains('.'))
        {
            let cause =
                format!("the tag {major} moves to newer releases, so pods on different nodes can run different ones");
            findings.warning("spec.version", cause, "name a minor version too");
        }
        findings.backup_and_restore(self);
        findings.follow(self);
        findings.external(self);
        findings.standby(self);
        findings.network(self.tls.as_ref(), self.network_policy.as_ref());

        let is_newer = self.version.as_deref().and_then(ReleaseSeries::parse) > Some(series::newest(self.engine));
        let validator = settings::ConfigValidator { spec: self, is_known_image: self.image.is_none() && !is_newer };
        findings.0.extend(self.config.iter().filter_map(|(name, value)| validator.check(name, value)));
        let bytes: usize =
            self.config.iter().map(|(name, it)| name.len() + it.lines().map_or(0, |it| it.concat().len())).sum();
        if bytes > MAX_CONFIG_BYTES {
            findings.error(
                "spec.config",
                format!("has {bytes} bytes, but the maximum is {MAX_CONFIG_BYTES}"),
                "shorten it",
            );
        }
        findings.0
    }

    fn findings_after(&self, old: &Self, history: VersionContext) -> Vec<Finding> {
        let mut findings = Findings::default();
        if old.storage.is_some() && self.storage.is_none() {
            findings.warning(
                "spec.storage",
                "is removed, so data will be in memory only",
                "add it again to keep the data on volumes",
            );
        }
        for ((path, new), (_, old)) in self.load_balancer_classes().into_iter().zip(old.load_balancer_classes()) {
            if new.zip(old).is_some_and(|(new, old)| new != old) {
                let fix = format!("give {path} another type first, which deletes its load balancers");
                findings.error(format!("{path}.loadBalancerClass"), "cannot be changed", fix);
            }
        }
        // The version of a custom image is unknown. If it cannot read the data, the rollout stops at the first pod.
        if self.image.is_none() && (&self.version, &self.image) != (&old.version, &old.image) {
            let from = history.data_version.or(old.version.as_deref().filter(|_| old.image.is_none()));
            if let Some((from, to)) = from.zip(self.version.as_deref().or(history.default_version)) {
                findings.0.extend(series::check_change(self.engine, from, to));
            }
        }
        findings.0
    }
}

impl RedisClusterSpec {
    /// Each field that can ask for load balancers and, if it does, their class.
    fn load_balancer_classes(&self) -> [(&'static str, Option<Option<String>>); 3] {
        let class = |service: Option<&ServiceConfig>| {
            service.filter(|it| it.service_type == ServiceType::LoadBalancer).map(|it| it.load_balancer_class.clone())
        };
        let external = self.external.as_ref().filter(|it| it.service_type == ExternalType::LoadBalancer);
        [
            ("spec.service", class(self.service.as_ref())),
            ("spec.external", external.map(|it| it.load_balancer_class.clone())),
            ("spec.standby.service", class(self.standby.as_ref().and_then(|it| it.service.as_ref()))),
        ]
    }
}
