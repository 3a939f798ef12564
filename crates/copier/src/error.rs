use std::time::Duration;

use client::ClientError;

const ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error("{side}: {}", error.cause())]
    Request { side: &'static str, error: ClientError },
    #[error("the bytes that were read do not match {0}")]
    Mismatch(&'static str),
    #[error("it keeps changing at the source")]
    Changed,
    #[error("it is encrypted with SSE-C, and only its owner has the key")]
    Sealed,
    /// The later ones have been copied.
    #[error("its version {0} is lost")]
    LostVersion(String),
    /// Only under `Wishes::may_wait`.
    #[error("more of its versions may have been deleted")]
    Early,
    #[error("{0}")]
    Impossible(String),
}

pub type Outcome<T> = Result<T, CopyError>;

impl CopyError {
    pub(crate) fn status(&self) -> Option<u16> {
        if let Self::Request { error, .. } = self { error.status() } else { None }
    }

    pub(crate) fn code(&self) -> &str {
        if let Self::Request { error, .. } = self { error.code() } else { "" }
    }

    /// Then no other key will fare better.
    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Request { error: ClientError::Unreachable { .. }, .. })
    }

    pub fn has_no_bucket(&self) -> bool {
        self.code() == "NoSuchBucket"
    }

    /// No attempt could read it.
    pub(crate) fn is_unreadable(&self) -> bool {
        matches!(self, Self::Sealed)
            || (self.status() == Some(503) && self.to_string().contains("read quorum is lost: chunk"))
    }

    fn is_passing(&self) -> bool {
        match self {
            Self::Request { error, .. } => error.is_passing(),
            Self::Mismatch(_) | Self::Changed => true,
            Self::Sealed | Self::Early | Self::LostVersion(_) | Self::Impossible(_) => false,
        }
    }
}

/// Repeats `attempt` after errors that may pass, for about three seconds.
pub async fn persist<T, F: Future<Output = Outcome<T>>>(mut attempt: impl FnMut() -> F) -> Outcome<T> {
    for round in 0..ATTEMPTS - 1 {
        match attempt().await {
            Err(error) if error.is_passing() => {}
            outcome => return outcome,
        }
        tokio::time::sleep(FIRST_PAUSE * (1 << round)).await;
    }
    attempt().await
}
