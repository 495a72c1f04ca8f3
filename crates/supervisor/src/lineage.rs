//! What a call passes on to the requests that it makes on its function's socket: its id, its callers and its trace.

use std::sync::Weak;

use http::{HeaderName, HeaderValue};
use tokio::sync::watch;
use uuid::Uuid;

use crate::calls::Calls;
use crate::message::{Call, id_header};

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

/// One worker's running calls.
#[derive(Clone)]
pub struct WorkerCalls(pub(crate) watch::Receiver<Weak<Calls>>);

impl WorkerCalls {
    /// The headers to set on a request that the worker has sent, with this [`CALL_HEADER`]. Its own trace is kept.
    pub fn headers_for(&self, named: Option<&[u8]>, has_trace: bool) -> Vec<(&'static str, HeaderValue)> {
        let named = named.and_then(|id| Uuid::try_parse_ascii(id).ok());
        let calls = self.0.borrow().upgrade();
        let (call, Lineage { callers, trace }) = calls.map(|calls| calls.lineage(named)).unwrap_or_default();
        let callers = callers.iter().map(Uuid::to_string).collect::<Vec<_>>().join(",");
        let mut headers = vec![
            (CALL_HEADER, call.map_or(HeaderValue::from_static(""), id_header)),
            (CALLERS_HEADER, callers.try_into().expect("ids are plain ASCII")),
        ];
        if !has_trace {
            headers.extend(TRACE_HEADERS.into_iter().zip(trace).filter_map(|(name, value)| Some((name, value?))));
        }
        headers
    }
}
