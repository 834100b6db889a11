use super::kind::Kind;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {verb} {kind} {name}: {message}")]
    Refused { verb: &'static str, kind: Kind, name: String, code: u16, message: String },
    #[error("cannot {verb} {kind} {name}: {}", causes.join(": "))]
    Unanswered { verb: &'static str, kind: Kind, name: String, causes: Vec<String>, timed_out: bool },
    #[error("{kind} {name} exists and does not belong to this resource; remove it, or give this resource another name")]
    NameClash { kind: Kind, name: String },
    #[error("{kind} {name} is being deleted")]
    Deleting { kind: Kind, name: String },
    #[error("the reconcile ran out of time")]
    Deadline,
    #[error("{0}")]
    Internal(String),
}

impl Error {
    /// serde's own message can quote a value, which may be a Secret's.
    pub fn undecodable(name: &str, error: &serde_json::Error) -> Self {
        Self::Internal(format!("cannot decode the object {name:?}: unexpected content at byte {}", error.column()))
    }

    /// The API server's HTTP status, if it gave one.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// The API server judged the request itself to be bad or forbidden, so a retry will not help.
    pub fn is_rejection(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 422))
    }

    /// The `class` field of a log line.
    pub fn class(&self) -> &'static str {
        match self {
            Self::Refused { code, .. } => larder_telemetry::error_class(*code),
            Self::NameClash { .. } | Self::Deleting { .. } => "conflict",
            Self::Deadline | Self::Unanswered { timed_out: true, .. } => "timeout",
            Self::Unanswered { .. } => "unavailable",
            Self::Internal(_) => "internal",
        }
    }

    /// What failed, and then each cause.
    pub fn chain(&self) -> Vec<String> {
        let (verb, kind, name, causes) = match self {
            Self::Refused { verb, kind, name, code, message } => (verb, kind, name, vec![format!("{code}: {message}")]),
            Self::Unanswered { verb, kind, name, causes, .. } => (verb, kind, name, causes.clone()),
            other => return vec![other.to_string()],
        };
        [vec![format!("cannot {verb} {kind} {name}")], causes].concat()
    }

    /// Whether someone else changed the object meanwhile, so that a retry is all that it takes.
    pub fn is_race(&self) -> bool {
        matches!(self, Self::Deleting { .. }) || matches!(self.code(), Some(404 | 409))
    }
}
