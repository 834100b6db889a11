//! What the pods run. It moves on only with a change that restarts them anyway, so a new operator restarts nothing.

use larder_api::{
    pod::{PodTemplate, Resources, UpdatePolicy},
    quantity::{Quantity, nanos},
    status::Runtime,
};
use serde_json::{Map, Value, json};

use crate::{args::Images, reconcile::hash};

/// All that a change of which restarts pods.
pub struct Inputs<'a> {
    pub engine: &'a str,
    pub version: Option<&'a str>,
    pub image: Option<&'a str>,
    pub resources: Resources,
    pub template: Option<&'a PodTemplate>,
    /// The kind's own fields.
    pub more: Value,
    /// The restart annotation.
    pub restart: Option<&'a str>,
    pub policy: UpdatePolicy,
}

/// `stranded` pods cannot pull what is recorded, and so take the images that the operator has now, of the same version.
pub fn choose(inputs: &Inputs, recorded: Option<&Runtime>, images: &Images, stranded: bool) -> Runtime {
    let chosen = recorded.filter(|recorded| recorded.version_chosen).and_then(|recorded| recorded.version.as_deref());
    let version = inputs.version.or(chosen).unwrap_or(images.default_version(inputs.engine));
    let current = Runtime {
        version: inputs.image.is_none().then(|| version.into()),
        version_chosen: inputs.image.is_none() && inputs.version.is_none(),
        engine_image: inputs.image.map_or_else(|| images.engine_image(inputs.engine, version), String::from),
        agent_image: images.agent_image.clone(),
        // Removing the annotation is no request.
        restart: inputs.restart.map(String::from).or(recorded.and_then(|recorded| recorded.restart.clone())),
        revision: String::new(),
    };
    let kept = recorded.filter(|_| inputs.policy == UpdatePolicy::WithNextRestart && !stranded).and_then(|recorded| {
        let (engine_image, agent_image) = (recorded.engine_image.clone(), recorded.agent_image.clone());
        let kept = seal(inputs, Runtime { engine_image, agent_image, ..current.clone() });
        (kept.revision == recorded.revision).then_some(kept)
    });
    kept.unwrap_or_else(|| seal(inputs, current))
}

fn seal(inputs: &Inputs, runtime: Runtime) -> Runtime {
    let amounts = |list: &std::collections::BTreeMap<String, Quantity>| -> Map<String, Value> {
        let amount =
            |quantity: &Quantity| nanos(&quantity.to_string()).map_or(quantity.to_string(), |nanos| nanos.to_string());
        list.iter().map(|(name, quantity)| (name.clone(), json!(amount(quantity)))).collect()
    };
    let mut requests = amounts(&inputs.resources.limits);
    requests.extend(amounts(&inputs.resources.requests));
    let revision = hash(&json!({
        "images": [runtime.engine_image, runtime.agent_image],
        "version": runtime.version,
        "image": inputs.image,
        "restart": runtime.restart,
        "resources": [amounts(&inputs.resources.limits), requests],
        "template": inputs.template.filter(|template| !template.0.is_empty()),
        "more": inputs.more,
    }));
    Runtime { revision, ..runtime }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::args::tests::images;

    fn plain() -> Inputs<'static> {
        let (resources, more, policy) = Default::default();
        Inputs { engine: "valkey", version: None, image: None, resources, template: None, more, restart: None, policy }
    }

    fn first() -> Runtime {
        choose(&plain(), None, &images(&["--agent-image=agent:1"]), false)
    }

    fn after_upgrade(inputs: &Inputs, recorded: &Runtime) -> Runtime {
        let newer = images(&["--agent-image=agent:2", "--valkey-version=10.0", "--valkey-repository=mirror"]);
        choose(inputs, Some(recorded), &newer, false)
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
        let same = Inputs { version: Some("9.1"), resources: Resources { limits, requests: [].into() }, ..plain() };
        assert_eq!(after_upgrade(&same, &first()).revision, first().revision);
    }

    #[test]
    fn a_restart_takes_the_new_agent_but_keeps_the_chosen_version() {
        for inputs in [Inputs { restart: Some("1"), ..plain() }, Inputs { policy: UpdatePolicy::Automatic, ..plain() }]
        {
            let moved = after_upgrade(&inputs, &first());
            assert_eq!((&*moved.agent_image, &*moved.engine_image), ("agent:2", "mirror:9.1"));
            assert_eq!(after_upgrade(&plain(), &moved), moved);
        }
    }

    #[test]
    fn removing_the_version_or_image_returns_to_the_default() {
        for inputs in [Inputs { version: Some("9.0"), ..plain() }, Inputs { image: Some("mine"), ..plain() }] {
            let set = after_upgrade(&inputs, &first());
            assert_ne!(set.revision, first().revision);
            assert_eq!(after_upgrade(&plain(), &set).engine_image, "mirror:10.0");
        }
    }
}
