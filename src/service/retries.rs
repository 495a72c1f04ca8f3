//! When a build, a job or a tick is tried again.

use std::time::Duration;

use backon::ExponentialBuilder;

use crate::error::{Code, Error, Result};
use crate::model::input;
use crate::records::Task;

/// For work at the server's start that must outlast an outage.
pub(super) const UNTIL_DONE: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(Duration::from_secs(4)).without_max_times();
/// A task that was running at this many crashes may be their cause, and is failed.
const MAX_INTERRUPTIONS: u32 = 5;
const MAX_RETRIES: u32 = 10;

pub(super) fn check_retries(retries: u32) -> Result<()> {
    input::within("retries", Some(retries), 0..=MAX_RETRIES, "")
}

/// One second after the first failure, then twice as long each time, up to a minute.
pub(super) fn retry_delay(failures: u32) -> Duration {
    doubling_delay(failures, Duration::from_secs(60))
}

pub(super) fn doubling_delay(failures: u32, max: Duration) -> Duration {
    Duration::from_secs(2_u64.saturating_pow(failures.saturating_sub(1))).min(max)
}

/// Whether the platform or its operator stopped it, so that the same work may well succeed later.
pub(super) fn is_transient(error: &Error) -> bool {
    matches!(error.code, Code::Unreachable | Code::Draining | Code::QueueFull | Code::StorageFull | Code::Suspended)
}

pub(super) fn check_interruptions<P>(task: &Task<P>) -> Result<()> {
    if task.interruptions >= MAX_INTERRUPTIONS {
        return Err(Error::new(
            Code::Internal,
            format!("the server stopped {MAX_INTERRUPTIONS} times while it ran this"),
        ));
    }
    Ok(())
}
