//! What a call passes on to the requests that it makes on its function's socket: its id, its callers and its trace.

use http::{HeaderName, HeaderValue};
use uuid::Uuid;

use crate::message::Call;

/// The id of the call that makes a request.
pub const CALL_HEADER: &str = "x-console-call";
/// That call's [`Call::callers`], with commas between them.
pub const CALLERS_HEADER: &str = "x-console-callers";
pub const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];

#[derive(Clone, Default)]
pub(crate) struct Lineage {
    pub callers: Vec<Uuid>,
    pub trace: [Option<HeaderValue>; 2],
}

impl Lineage {
    pub fn of(call: &Call) -> Self {
        static NAMES: [HeaderName; 2] =
            [HeaderName::from_static(TRACE_HEADERS[0]), HeaderName::from_static(TRACE_HEADERS[1])];
        Self { callers: call.callers.clone(), trace: NAMES.each_ref().map(|name| call.headers.get(name).cloned()) }
    }
}
