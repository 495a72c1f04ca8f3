//! Calls that functions make of each other. A caller keeps its worker while it waits, so room that only callers hold
//! never comes free, and a call that needs it must not wait.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::error::{Code, Detail, Error};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// How many nested calls each function is waiting for, by its namespace and id.
#[derive(Default)]
pub struct NestedCalls(Mutex<HashMap<(String, Uuid), usize>>);

/// Counts one nested call until it is dropped.
pub struct NestedCall<'a> {
    all: &'a NestedCalls,
    namespace: &'a str,
    callers: Vec<Uuid>,
}

impl NestedCalls {
    /// `None` for a call that no function made.
    pub fn enter<'a>(&'a self, namespace: &'a str, callers: &[Uuid]) -> Option<NestedCall<'a>> {
        if callers.is_empty() {
            return None;
        }
        let mut counts = self.0.lock();
        callers.iter().for_each(|id| *counts.entry((namespace.into(), *id)).or_default() += 1);
        Some(NestedCall { all: self, namespace, callers: callers.into() })
    }
}

impl NestedCall<'_> {
    /// Whether that function is one of those that have led to it.
    pub fn is_from(&self, function: Uuid) -> bool {
        self.callers.contains(&function)
    }

    /// Whether that function is waiting for this nested call or another.
    pub fn is_waiting(&self, namespace: &str, function: Uuid) -> bool {
        self.all.0.lock().contains_key(&(namespace.into(), function))
    }
}

impl Drop for NestedCall<'_> {
    fn drop(&mut self) {
        let mut counts = self.all.0.lock();
        for key in self.callers.iter().map(|id| (self.namespace.to_owned(), *id)) {
            if let Some(count) = counts.remove(&key).filter(|count| *count > 1) {
                counts.insert(key, count - 1);
            }
        }
    }
}

/// Ends only for a nested call that `is_blocked` twice in a row, since once may be the moment between two calls.
pub async fn refusal(call: Option<&NestedCall<'_>>, is_blocked: impl Fn(&NestedCall<'_>) -> bool) -> Error {
    let Some(call) = call else { return std::future::pending().await };
    let mut in_a_row = 0;
    while in_a_row < 2 {
        tokio::time::sleep(CHECK_INTERVAL).await;
        in_a_row = if is_blocked(call) { in_a_row + 1 } else { 0 };
    }
    let message = "there is no room for this nested call: its callers hold the quota of workers or memory, and are \
        waiting themselves. Raise their concurrency or the quota, or start a job";
    Error::new(Code::QueueFull, message).with(Detail::RetryAfter(1))
}
