//! Status conditions, and the reasons that they give.

use k8s_openapi::jiff::Timestamp;
use larder_api::status::Condition;

const MAX_MESSAGE: usize = 900;

/// Why a condition is true or false: the `reason` that programs match on, and the `message` for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason {
    pub code: &'static str,
    pub message: String,
}

impl Reason {
    /// The message may quote others' text, so it is made one line of bounded length.
    pub fn new(code: &'static str, message: impl AsRef<str>) -> Self {
        let words =
            message.as_ref().split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        let mut message = words.collect::<Vec<_>>().join(" ");
        if message.len() > MAX_MESSAGE {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE));
            message.push('…');
        }
        Self { code, message }
    }

    /// The reason for `Degraded=False`.
    pub fn as_expected() -> Self {
        Self::new("AsExpected", "nothing needs attention")
    }
}

/// A time as status shows it, in whole seconds.
pub fn timestamp(time: Timestamp) -> String {
    time.strftime("%FT%TZ").to_string()
}

pub struct ConditionBuilder<'a> {
    pub previous: &'a [Condition],
    pub generation: Option<i64>,
    pub now: Timestamp,
}

impl ConditionBuilder<'_> {
    /// A condition keeps its transition time until it flips. A time that changed in every status would make each
    /// status write cause another.
    pub fn build(&self, name: &str, is_true: bool, reason: &Reason) -> Condition {
        let unchanged = self.previous.iter().find(|old| old.name == name && old.is_true() == is_true);
        Condition {
            name: name.into(),
            status: if is_true { "True" } else { "False" }.into(),
            reason: reason.code.into(),
            message: reason.message.clone(),
            last_transition_time: unchanged.map_or_else(|| timestamp(self.now), |old| old.last_transition_time.clone()),
            observed_generation: self.generation,
        }
    }
}
