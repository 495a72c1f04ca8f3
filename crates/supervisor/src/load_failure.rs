//! Code that did not load, and when to try it again.

use std::time::{Duration, Instant};

use fission_console_model::error::{Code, Detail, Error};

use crate::log::Log;
use crate::progress::Progress;

const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct LoadFailure {
    pub error: Error,
    pub log: Log,
}

impl<E: Into<Error>> From<E> for LoadFailure {
    fn from(error: E) -> Self {
        Self { error: error.into(), log: Log::default() }
    }
}

impl LoadFailure {
    /// Makes it a call's outcome.
    pub fn report_to(self, progress: &Progress) -> Error {
        let mut report = progress.lock();
        (report.cold, report.log) = (true, self.log);
        self.error
    }

    /// Makes it a load check's, with what the code printed. Our own failures stay as they are.
    pub fn into_refusal(self) -> Error {
        let Self { error, log } = self;
        if !matches!(error.code, Code::FunctionError | Code::Timeout) {
            return error;
        }
        Error::new(Code::LoadFailed, format!("the new code does not load: {}", error.message))
            .with(Detail::Log(log.text() + error.log()))
    }
}

/// The failures of one revision's loads since the last that succeeded.
#[derive(Default)]
pub struct LoadBackoff {
    delay: Duration,
    /// With the time from which another load may be tried.
    last: Option<(LoadFailure, Instant)>,
}

impl LoadBackoff {
    /// The last load's failure, until another may be tried.
    pub fn recent_failure(&self, now: Instant) -> Option<&LoadFailure> {
        self.last.as_ref().filter(|(_, until)| now < *until).map(|(failure, _)| failure)
    }

    pub fn note_failure(&mut self, failure: LoadFailure, now: Instant) {
        self.delay = (self.delay * 2).clamp(MIN_BACKOFF, MAX_BACKOFF);
        self.last = Some((failure, now + self.delay));
    }
}
