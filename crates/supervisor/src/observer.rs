//! How a worker's owner is told what happens outside any call's answer.

use uuid::Uuid;

pub trait Observer: Send + Sync {
    fn late_output(&self, output: LateOutput);

    /// It takes no more calls. Drop it when the running ones are over.
    fn retired(&self);
}

/// What was printed, or went wrong, after its call was recorded.
pub struct LateOutput {
    /// As the worker claims it. `None` for output that belongs to no call.
    pub call: Option<Uuid>,
    pub logs: String,
    pub error: Option<String>,
}
