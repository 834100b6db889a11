//! The revision: a hash of everything whose change restarts the pods.
//!
//! A cache records its images, and takes the operator's current ones only with a change that restarts its pods anyway.
//! So an upgrade of the operator restarts nothing.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::EnvVar;
use larder_api::{
    pod::{ContainerResources, PodTemplate, UpdatePolicy},
    quantity::{Quantity, nanos},
    status::Runtime,
};
use serde::Serialize;

use super::pod::PodState;
use crate::{images::Images, kubernetes::hash};

/// The parts of a resource whose change restarts the pods.
pub struct RevisionInputs<'a> {
    pub engine: &'a str,
    pub version: Option<&'a str>,
    pub image: Option<&'a str>,
    pub resources: ContainerResources,
    pub template: Option<&'a PodTemplate>,
    pub own_fields: OwnFields,
    /// The restart annotation.
    pub restart: Option<&'a str>,
    pub policy: UpdatePolicy,
}

/// The fields that only one kind has. They are part of the revision's hash too.
#[derive(Serialize)]
#[serde(untagged)]
pub enum OwnFields {
    Redis {
        /// The settings that the engine reads only at its start.
        config: BTreeMap<String, String>,
        persistent: bool,
        /// The default is left out, so that a cache from before this field keeps its revision.
        #[serde(rename = "async", skip_serializing_if = "std::ops::Not::not")]
        is_async: bool,
        /// The cache began without shards. One that began with them has no other mode to be told from.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        converted: bool,
    },
    Memcached(Vec<EnvVar>),
    #[cfg(test)]
    None,
}

/// The images and the revision that the cache with these pods should have.
pub fn choose<'a>(
    inputs: &RevisionInputs,
    recorded: Option<&Runtime>,
    images: &Images,
    mut pods: impl Iterator<Item = &'a PodState> + Clone,
) -> Runtime {
    // If no pod runs and one cannot pull its image, taking the operator's current images interrupts nothing.
    let stranded = !pods.clone().any(|pod| pod.running) && pods.any(PodState::cannot_pull_image);
    let chosen = recorded.filter(|recorded| recorded.version_chosen).and_then(|recorded| recorded.version.as_deref());
    let version = inputs.version.or(chosen).unwrap_or(images.default_version(inputs.engine));
    let current = Runtime {
        version: inputs.image.is_none().then(|| version.into()),
        version_chosen: inputs.image.is_none() && inputs.version.is_none(),
        engine_image: inputs.image.map_or_else(|| images.engine_image(inputs.engine, version), String::from),
        agent_image: images.agent_image.clone(),
        // Removing the annotation does not ask for a restart.
        restart: inputs.restart.map(String::from).or(recorded.and_then(|recorded| recorded.restart.clone())),
        revision: String::new(),
    };
    let kept = recorded.filter(|_| inputs.policy == UpdatePolicy::WithNextRestart && !stranded).and_then(|recorded| {
        let (engine_image, agent_image) = (recorded.engine_image.clone(), recorded.agent_image.clone());
        let kept = with_revision(inputs, Runtime { engine_image, agent_image, ..current.clone() });
        (kept.revision == recorded.revision).then_some(kept)
    });
    kept.unwrap_or_else(|| with_revision(inputs, current))
}

/// What the revision is the hash of. The names and forms of these fields must never change.
#[derive(Serialize)]
struct Hashed<'a> {
    images: [&'a str; 2],
    version: Option<&'a str>,
    image: Option<&'a str>,
    restart: Option<&'a str>,
    /// The limits, and then the requests.
    resources: [BTreeMap<String, String>; 2],
    template: Option<&'a PodTemplate>,
    more: &'a OwnFields,
}

fn with_revision(inputs: &RevisionInputs, runtime: Runtime) -> Runtime {
    let amounts = |list: &BTreeMap<String, Quantity>| -> BTreeMap<String, String> {
        let amount =
            |quantity: &Quantity| nanos(&quantity.to_string()).map_or(quantity.to_string(), |nanos| nanos.to_string());
        list.iter().map(|(name, quantity)| (name.clone(), amount(quantity))).collect()
    };
    let mut requests = amounts(&inputs.resources.limits);
    requests.extend(amounts(&inputs.resources.requests));
    let revision = hash(&Hashed {
        images: [&runtime.engine_image, &runtime.agent_image],
        version: runtime.version.as_deref(),
        image: inputs.image,
        restart: runtime.restart.as_deref(),
        resources: [amounts(&inputs.resources.limits), requests],
        template: inputs.template.filter(|template| !template.0.is_empty()),
        more: &inputs.own_fields,
    });
    Runtime { revision, ..runtime }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::images::tests::images;

    fn plain() -> RevisionInputs<'static> {
        let (resources, policy) = Default::default();
        RevisionInputs {
            engine: "valkey",
            version: None,
            image: None,
            resources,
            template: None,
            own_fields: OwnFields::None,
            restart: None,
            policy,
        }
    }

    fn first() -> Runtime {
        choose(&plain(), None, &images(&["--agent-image=agent:1", "--valkey-repository=valkey/valkey"]), [].iter())
    }

    fn after_upgrade(inputs: &RevisionInputs, recorded: &Runtime) -> Runtime {
        let newer = images(&["--agent-image=agent:2", "--valkey-version=10.0", "--valkey-repository=mirror"]);
        choose(inputs, Some(recorded), &newer, [].iter())
    }

    #[test]
    fn a_new_operator_changes_nothing() {
        assert_eq!(after_upgrade(&plain(), &first()), first());
        assert_eq!(
            first().revision,
            "2c70a62adfcd415c",
            "a change of the hash would restart every pod at the next upgrade"
        );
    }

    #[test]
    fn saying_the_same_in_other_words_restarts_nothing() {
        let limits = [("memory".to_owned(), Quantity::Number(512 << 20))].into();
        let same = RevisionInputs {
            version: Some("9.1"),
            resources: ContainerResources { limits, requests: [].into() },
            ..plain()
        };
        assert_eq!(after_upgrade(&same, &first()).revision, first().revision);
    }

    #[test]
    fn a_restart_takes_the_new_agent_but_keeps_the_chosen_version() {
        for inputs in [
            RevisionInputs { restart: Some("1"), ..plain() },
            RevisionInputs { policy: UpdatePolicy::Automatic, ..plain() },
        ] {
            let moved = after_upgrade(&inputs, &first());
            assert_eq!((&*moved.agent_image, &*moved.engine_image), ("agent:2", "mirror:9.1"));
            assert_eq!(after_upgrade(&plain(), &moved), moved);
        }
    }

    #[test]
    fn removing_the_version_or_image_returns_to_the_default() {
        for inputs in
            [RevisionInputs { version: Some("9.0"), ..plain() }, RevisionInputs { image: Some("mine"), ..plain() }]
        {
            let set = after_upgrade(&inputs, &first());
            assert_ne!(set.revision, first().revision);
            assert_eq!(after_upgrade(&plain(), &set).engine_image, "mirror:10.0");
        }
    }
}
