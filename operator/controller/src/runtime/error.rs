use super::Kind;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {verb} {kind} {name}: {message}")]
    Refused { verb: &'static str, kind: Kind, name: String, code: u16, message: String },
    #[error("cannot {verb} {kind} {name}: {cause}")]
    Unanswered { verb: &'static str, kind: Kind, name: String, cause: String },
    #[error("{kind} {name} exists and does not belong to this resource; remove it, or give this resource another name")]
    Clash { kind: Kind, name: String },
    #[error("{kind} {name} is being deleted")]
    Deleting { kind: Kind, name: String },
    #[error("the reconcile ran out of time")]
    Deadline,
    #[error("{0}")]
    Internal(String),
}

impl Error {
    /// The API server's HTTP status, if it gave one.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether another look is all that it takes.
    pub fn is_race(&self) -> bool {
        matches!(self, Self::Deleting { .. }) || matches!(self.code(), Some(404 | 409))
    }
}
