//! The images that cache pods run, as the operator's flags and variables set them.

use larder_api::status::Runtime;

#[derive(Clone, Debug, clap::Args)]
pub struct Images {
    /// The image that cache pods copy the agent from: the operator's own. By default, RELATED_IMAGE_AGENT
    #[arg(long, env = "LARDER_AGENT_IMAGE", default_value = "", hide_default_value = true)]
    pub agent_image: String,

    /// The repository of Valkey's images; the tag is the version
    #[arg(long, env = "LARDER_VALKEY_REPOSITORY", default_value = "docker.io/valkey/valkey")]
    valkey_repository: String,
    /// The version for a new Valkey that names none
    #[arg(long, env = "LARDER_VALKEY_VERSION", default_value = "9.1")]
    valkey_version: String,

    /// The repository of Redis's images
    #[arg(long, env = "LARDER_REDIS_REPOSITORY", default_value = "docker.io/library/redis")]
    redis_repository: String,
    /// The version for a new Redis that names none
    #[arg(long, env = "LARDER_REDIS_VERSION", default_value = "8.8")]
    redis_version: String,

    /// The repository of Memcached's images
    #[arg(long, env = "LARDER_MEMCACHED_REPOSITORY", default_value = "docker.io/library/memcached")]
    memcached_repository: String,
    /// The version for a new Memcached that names none
    #[arg(long, env = "LARDER_MEMCACHED_VERSION", default_value = "1.6")]
    memcached_version: String,

    /// Exact images for single versions, as ENGINE:VERSION=IMAGE, separated by commas
    #[arg(long, env = "LARDER_ENGINE_IMAGES", value_delimiter = ',', value_parser = parse_pin)]
    engine_images: Vec<(String, String)>,
}

impl Images {
    /// Fills in what no flag has set from OLM's variables, such as `RELATED_IMAGE_AGENT` and `RELATED_IMAGE_VALKEY_9_1`.
    pub fn add_related(&mut self, variables: impl Iterator<Item = (String, String)>) {
        for (name, image) in variables {
            match name.strip_prefix("RELATED_IMAGE_") {
                Some("AGENT") if self.agent_image.is_empty() => self.agent_image = image,
                Some(name) => {
                    let name = name.to_lowercase().replacen('_', ":", 1).replace('_', ".");
                    self.engine_images.extend(parse_pin(&format!("{name}={image}")));
                }
                None => {}
            }
        }
    }

    fn engine(&self, engine: &str) -> (&str, &str) {
        match engine {
            "valkey" => (&self.valkey_repository, &self.valkey_version),
            "redis" => (&self.redis_repository, &self.redis_version),
            _ => (&self.memcached_repository, &self.memcached_version),
        }
    }

    pub fn default_version(&self, engine: &str) -> &str {
        self.engine(engine).1
    }

    /// The default version for the engine of a manifest that has not been validated yet.
    pub fn default_version_for(&self, manifest: &serde_json::Value) -> &str {
        self.default_version(manifest["spec"]["engine"].as_str().unwrap_or("memcached"))
    }

    /// Whether a restart would give a cache of this engine the images that it has now.
    pub fn match_runtime(&self, engine: &str, runtime: &Runtime) -> bool {
        let engine_image = runtime.version.as_ref().map(|version| self.engine_image(engine, version));
        runtime.agent_image == self.agent_image && engine_image.is_none_or(|image| image == runtime.engine_image)
    }

    pub fn engine_image(&self, engine: &str, version: &str) -> String {
        let pinned = self.engine_images.iter().find(|(name, _)| *name == format!("{engine}:{version}"));
        pinned.map_or_else(|| format!("{}:{version}", self.engine(engine).0), |(_, image)| image.clone())
    }
}

fn parse_pin(text: &str) -> Result<(String, String), &'static str> {
    let is_engine = |name: &str| matches!(name.split_once(':'), Some(("valkey" | "redis" | "memcached", _)));
    let pin = text.split_once('=').filter(|(name, image)| is_engine(name) && !image.is_empty());
    pin.map(|(name, image)| (name.into(), image.into()))
        .ok_or("expected ENGINE:VERSION=IMAGE, as in valkey:9.1=example/valkey:9.1.0")
}

#[cfg(test)]
pub mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        images: Images,
    }

    pub fn images(flags: &[&str]) -> Images {
        Flags::parse_from(["larder-operator"].iter().chain(flags)).images
    }

    #[test]
    fn a_pinned_image_wins_over_the_repository() {
        let images = images(&["--agent-image=a", "--engine-images=redis:7.4=mirror/redis@sha256:00"]);
        assert_eq!(images.engine_image("redis", "7.4"), "mirror/redis@sha256:00");
        assert_eq!(images.engine_image("redis", "7.2"), "docker.io/library/redis:7.2");
        assert!(parse_pin("postgres:1=x").is_err());
    }

    #[test]
    fn related_images_fill_in_what_no_flag_has_set() {
        let mut images = images(&["--engine-images=redis:7.4=mine"]);
        let related = [("AGENT", "a"), ("REDIS_7_4", "b"), ("VALKEY_9_1", "c"), ("OTHER", "d")];
        images.add_related(related.into_iter().map(|(name, image)| (format!("RELATED_IMAGE_{name}"), image.into())));
        let chosen = [images.engine_image("redis", "7.4"), images.engine_image("valkey", "9.1"), images.agent_image];
        assert_eq!(chosen, ["mine", "c", "a"]);
    }
}
