//! Which spec a pass goes by. Webhooks can be down or off, so every spec is checked again here.

use larder_api::{
    status::Condition,
    validate::{self, Finding, History, Spec},
};

use super::{Pass, Problem};

impl Pass {
    /// The resource's spec or, if that is invalid, the one that was last `applied`, with what is wrong.
    pub fn spec<S: Spec>(&self, applied: Option<&str>) -> (Option<S>, Option<Problem>) {
        let applied = applied.and_then(|text| serde_json::from_str::<S>(text).ok());
        let history = History::of(&self.root, Some(self.context.images.default_version_for(&self.root)));
        let errors = match validate::read_spec::<S>(&self.root) {
            Ok(spec) => {
                let mut findings = validate::check(&spec, applied.as_ref(), history);
                findings.retain(Finding::is_error);
                if findings.is_empty() {
                    return (Some(spec), None);
                }
                findings
            }
            Err(unreadable) => vec![unreadable],
        };
        let errors: Vec<String> = errors.iter().map(Finding::to_string).collect();
        (applied, Some(Problem::new(Condition::INVALID_SPEC, errors.join(" | "))))
    }
}
