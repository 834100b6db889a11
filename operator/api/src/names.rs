//! The names, labels and annotations of children. Users' manifests depend on them, so they never change.

use kube::core::Rule;

pub const NAME_LABEL: &str = "cache.larder.dev/name";
pub const KIND_LABEL: &str = "cache.larder.dev/kind";
/// The label with the shard's number, on its pods and volumes.
pub const SHARD_LABEL: &str = "cache.larder.dev/shard";
/// On a pod of a shard, until it is about to exit. The pod's own Service selects it.
pub const SERVING_LABEL: &str = "cache.larder.dev/serving";
/// The label that says who manages an EndpointSlice.
pub const SLICE_MANAGER_LABEL: &str = "endpointslice.kubernetes.io/managed-by";
/// The label with a node's zone.
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// The annotation with the revision of the template that a pod was created from.
pub const REVISION_ANNOTATION: &str = "cache.larder.dev/revision";
/// With a RedisCluster's UID, the name of the Lease that keeps its children until its last backup is complete.
pub const HOLD_PREFIX: &str = "larder-hold-";
pub const CONTAINER: &str = "cache";
pub const DATA_VOLUME: &str = "data";

pub(crate) const OBJECT_NAME_PATTERN: &str = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";

/// A StatefulSet's name can have 52 characters, and the longest suffixes, `-memcached` and `-redis-999`, take 10.
pub const MAX_NAME: usize = 42;

/// Services are named after the resource, so its name must be a DNS label that starts with a letter.
pub(crate) fn name_rule() -> Rule {
    let rule = format!("self.metadata.name.size() <= {MAX_NAME} && self.metadata.name.matches('^[a-z][a-z0-9-]*$')");
    Rule::new(rule).message(
        format!(
            "metadata.name must start with a letter, have no dot, and have at most {MAX_NAME} characters: \
         Services and pods are named after it"
        )
        .as_str(),
    )
}

/// The names of a cache's children. The StatefulSet and the connection Secret have the base name, and most others add a
/// suffix to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Names {
    base: String,
    shard: Option<u32>,
    converted: bool,
}

impl Names {
    pub fn redis(name: &str) -> Self {
        Self { base: format!("{name}-redis"), shard: None, converted: false }
    }

    pub fn memcached(name: &str) -> Self {
        Self { base: format!("{name}-memcached"), shard: None, converted: false }
    }

    /// The names of a cache that began without shards. Its first StatefulSet is shard 0, since nothing can be renamed.
    pub fn converted(&self) -> Self {
        Self { converted: true, ..self.clone() }
    }

    /// Whether these are the names of such a cache, or of its shard 0.
    pub fn is_converted(&self) -> bool {
        self.converted
    }

    /// The names of one shard's StatefulSet, pods and volumes.
    pub fn of_shard(&self, index: u32) -> Self {
        let converted = self.converted && index == 0;
        let base = if converted { self.base.clone() } else { format!("{}-{index}", self.base) };
        Self { base, shard: Some(index), converted }
    }

    pub fn shard(&self) -> Option<u32> {
        self.shard
    }

    /// The number of the shard whose StatefulSet and Lease have this name.
    pub fn shard_named(&self, name: &str) -> Option<u32> {
        [0].into_iter().chain(self.ordinal(name)).find(|index| self.of_shard(*index).base == name)
    }

    /// The number of the shard that this pod belongs to.
    pub fn shard_of(&self, pod: &str) -> Option<u32> {
        self.shard_named(pod.rsplit_once('-')?.0)
    }

    pub fn base(&self) -> &str {
        &self.base
    }

    pub fn read_service(&self) -> String {
        format!("{}-ro", self.base)
    }

    pub fn pods_service(&self) -> String {
        format!("{}-pods", self.base)
    }

    /// With shards, the names of the pods' own Services start with this.
    pub fn pod_service_prefix(&self) -> String {
        format!("{}-pod-", self.base)
    }

    /// The EndpointSlice that gives those Services their names under [`Self::pods_service`].
    pub fn pod_names_slice(&self) -> String {
        format!("{}-pod-names", self.base)
    }

    pub fn sentinel_service(&self) -> String {
        format!("{}-sentinel", self.base)
    }

    pub fn standby_service(&self) -> String {
        format!("{}-standby", self.base())
    }

    pub fn system_secret(&self) -> String {
        format!("{}-system", self.base)
    }

    pub fn user_secret_prefix(&self) -> String {
        format!("{}-binding", self.base)
    }

    /// The connection Secret of a further user. A character that a Secret's name cannot have becomes a dot and its
    /// code in hex. So does a dash that would be at the end or before a dot.
    pub fn user_secret(&self, user: &str) -> String {
        let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
        let mut name = self.user_secret_prefix() + if user.starts_with(is_plain) { "-" } else { "" };
        for (place, character) in user.char_indices() {
            let is_inner_dash = character == '-' && user[place..].trim_start_matches('-').starts_with(is_plain);
            match character {
                _ if is_plain(character) || is_inner_dash => name.push(character),
                _ => name += &format!(".{:02x}", character as u32),
            }
        }
        name
    }

    /// A Service that has no endpoints, and the EndpointSlice that points the names of absent Memcached pods at it.
    pub fn absent_pods(&self) -> String {
        format!("{}-absent", self.base)
    }

    pub fn ca_secret(&self) -> String {
        format!("{}-ca", self.base)
    }

    pub fn pod(&self, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.base)
    }

    pub fn claim(&self, ordinal: u32) -> String {
        format!("{DATA_VOLUME}-{}", self.pod(ordinal))
    }

    pub fn ordinal(&self, pod: &str) -> Option<u32> {
        pod.strip_prefix(&self.base)?.strip_prefix('-')?.parse().ok().filter(|ordinal| self.pod(*ordinal) == pod)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pods_own_name_has_an_ordinal() {
        let names = Names::redis("shop");
        assert_eq!(names.ordinal("shop-redis-12"), Some(12));
        for other in ["shop-redis-01", "shop-redis-+1", "shop-redis-1-0", "shop-redis", "shop2-redis-1"] {
            assert_eq!(names.ordinal(other), None, "{other}");
        }
        assert_eq!(["shop-redis-4-2", "shop-redis-4"].map(|pod| names.shard_of(pod)), [Some(4), None]);
        assert_eq!(names.of_shard(4).ordinal("shop-redis-4-2"), Some(2));
    }

    #[test]
    fn each_user_has_a_secret_name_of_its_own() {
        let names = ["web-2", "Web", "a_b", "a.5fb", "a-", "a-@b"].map(|user| Names::redis("x").user_secret(user));
        let suffixes = names.each_ref().map(|name| name.strip_prefix("x-redis-binding").unwrap());
        assert_eq!(suffixes, ["-web-2", ".57eb", "-a.5fb", "-a.2e5fb", "-a.2d", "-a.2d.40b"]);
    }

    #[test]
    fn shard_0_of_a_converted_cache_keeps_its_names() {
        let names = Names::redis("shop").converted();
        assert_eq!([0, 1].map(|shard| names.of_shard(shard).pod(1)), ["shop-redis-1", "shop-redis-1-1"]);
        let shards = ["shop-redis-4", "shop-redis-4-2", "shop-redis-0-2"].map(|pod| names.shard_of(pod));
        assert_eq!(shards, [Some(0), Some(4), None]);
    }
}
