pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] retold_replay::Error),
    /// The request or the set-up is at fault, and trying again cannot help.
    #[error("{0}")]
    Refused(String),
    /// Something outside is down, and trying later may help.
    #[error("{0}")]
    Unavailable(String),
}

impl From<String> for Error {
    fn from(reason: String) -> Self {
        Self::Refused(reason)
    }
}

/// An error with its causes, on one line and without secrets. Network errors keep what matters at the bottom.
pub fn describe(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    retold_schemas::text::line(&retold_schemas::redact(&text), 300)
}
