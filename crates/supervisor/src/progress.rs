//! What is known of a call so far. The engine writes it, and the caller's side reads it for history.

use std::time::{Duration, Instant};

use fission_console_model::Cause;
use fission_console_model::error::{Code, Detail, Error};
use parking_lot::{Mutex, MutexGuard};

use crate::log::Log;

const MESSAGE_LIMIT: usize = 2 * 1024;
pub(crate) const TRACE_LIMIT: usize = 32 * 1024;

#[derive(Debug, Default)]
pub struct Progress(Mutex<Report>);

#[derive(Debug, Default)]
pub struct Report {
    /// When it left the queue. A call that never did has not run.
    pub started: Option<Instant>,
    /// Whether it is its worker's first.
    pub cold: bool,
    /// For such a call, when the worker had loaded.
    pub loaded: Option<Instant>,
    pub log: Log,
    /// The first failure, which may follow a complete answer.
    pub error: Option<Error>,
    /// For [`crate::Sessions::apply`], from a PHP worker that has no store of its own.
    pub session_changes: Vec<u8>,
    /// Set once the call is in history. What it prints from then on is [`crate::LateOutput`].
    pub is_recorded: bool,
}

impl Progress {
    pub fn lock(&self) -> MutexGuard<'_, Report> {
        self.0.lock()
    }

    /// Returns the first failure.
    pub(crate) fn fail(&self, error: Error) -> Error {
        self.lock().error.get_or_insert(error).clone()
    }
}

/// A function's own failure, cut to a size that is safe to keep.
pub fn failure(message: &str, trace: &str) -> Error {
    let cut = |text: &str, limit: usize| match &text[..text.floor_char_boundary(limit)] {
        kept if kept.len() < text.len() => format!("{kept}…"),
        whole => whole.to_owned(),
    };
    Error::new(Code::FunctionError, cut(message, MESSAGE_LIMIT)).with(Detail::Log(cut(trace, TRACE_LIMIT)))
}

pub fn timed_out(timeout: Duration) -> Error {
    Error::new(Code::Timeout, format!("{}: its timeout is {} s", Cause::Timeout, timeout.as_secs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let error = failure(&format!("a{}", "я".repeat(MESSAGE_LIMIT)), "");
        assert_eq!(error.message.len(), MESSAGE_LIMIT - 1 + '…'.len_utf8());
    }
}
