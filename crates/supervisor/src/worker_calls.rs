//! Says which of a worker's calls makes a request on its function's socket.

use std::sync::Weak;

use http::HeaderValue;
use tokio::sync::watch;
use uuid::Uuid;

use crate::calls::Calls;
use crate::lineage::{CALL_HEADER, CALLERS_HEADER, Lineage, TRACE_HEADERS};
use crate::message::id_header;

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
