//! A worker's process, which someone else starts.

use std::time::Duration;

use fission_console_model::Cause::{OutOfMemory, ProcessEnded};
use fission_console_model::error::Error;

use crate::progress::failure;

pub trait Process: Send + Sync {
    /// The exit status, if it has exited, as a shell reports it: a signal is 128 plus its number.
    fn status(&self) -> Option<i32>;

    fn was_killed_for_memory(&self) -> bool;

    /// Best effort.
    fn set_low_priority(&self, low: bool);

    /// With all that it started.
    fn kill(&self);
}

impl dyn Process {
    /// Waits up to two seconds for the exit status: its sockets close a moment before it is seen to end.
    pub(crate) async fn wait_briefly(&self) -> Option<i32> {
        self.wait_briefly_unless(|| false).await
    }

    pub(crate) async fn wait_briefly_unless(&self, is_needless: impl Fn() -> bool) -> Option<i32> {
        for pause in (0..11).map(|step| Duration::from_millis(1 << step)) {
            if self.status().is_some() || is_needless() {
                break;
            }
            tokio::time::sleep(pause).await;
        }
        self.status()
    }

    /// Why its calls fail.
    pub(crate) fn exit_error(&self, memory_mb: u32) -> Error {
        let message = match self.status() {
            _ if self.was_killed_for_memory() => format!("{OutOfMemory}: its limit is {memory_mb} MB"),
            Some(status @ 129..=159) => format!(
                "{ProcessEnded} crashed with signal {}, perhaps out of memory: its limit is {memory_mb} MB",
                status - 128
            ),
            Some(status) => format!("{ProcessEnded} exited with status {status} before it answered"),
            None => "the function closed its connection before its answer was complete".into(),
        };
        failure(&message, "")
    }
}
