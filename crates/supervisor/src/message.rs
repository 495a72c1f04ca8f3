//! A call and its response.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use fission_console_model::error::{Result, size};
use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::sync::mpsc;
use uuid::Uuid;

use crate::progress::Progress;

pub const MALFORMED: &str = "the function's process sent an answer that cannot be read";
/// The header with the time trigger's name, as Fission's timer sends it.
pub const TIMER_NAME: &str = "x-fission-timer-name";
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
pub(crate) const HEADERS_LIMIT: usize = 64 * 1024;

#[derive(Debug, Default)]
pub struct Call {
    pub id: Uuid,
    pub method: String,
    /// What lies below the route, still percent-encoded; at least `/`.
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub params: Vec<(String, String)>,
    pub body: Bytes,
    /// Whether its body is an event, from `invoke` or a job, and it stands for no HTTP request.
    pub is_direct: bool,
    /// The functions whose calls have led to this one, the first first.
    pub callers: Vec<Uuid>,
    /// In place of `body`, for an `app`.
    pub upload: Option<Upload>,
    /// From [`crate::Sessions::for_call`], for a PHP worker that has no store of its own.
    pub sessions: Bytes,
    /// For an answer that must be held whole.
    pub max_response_bytes: u64,
    pub progress: Arc<Progress>,
}

impl Call {
    /// Gives the handler the call's id, in place of any that the caller sent.
    pub fn set_id_header(&mut self) {
        self.headers.insert(REQUEST_ID, id_header(self.id));
    }
}

pub fn id_header(id: Uuid) -> HeaderValue {
    HeaderValue::from_str(id.hyphenated().encode_lower(&mut Uuid::encode_buffer())).expect("an id is plain ASCII")
}

/// What the caller is still sending. An error fails the call.
#[derive(Debug)]
pub struct Upload {
    pub kind: UploadKind,
    pub chunks: mpsc::Receiver<Result<Bytes>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UploadKind {
    Sized(u64),
    Chunked,
    /// Raw bytes, which are passed on only after the status 101.
    WebSocket,
}

#[derive(Clone, Debug)]
pub struct Response<B = Bytes> {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: B,
}

impl<B> Response<B> {
    pub fn map<C>(self, convert: impl FnOnce(B) -> C) -> Response<C> {
        Response { status: self.status, headers: self.headers, body: convert(self.body) }
    }
}

/// Says why HTTP cannot carry a response with this status and these headers.
pub fn check_head(status: u64, headers: &HeaderMap) -> Result<(), String> {
    if !(200..=599).contains(&status) {
        return Err(format!("the function answered with the status {status}; use one from 200 to 599"));
    }
    if headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>() > HEADERS_LIMIT {
        return Err(headers_too_large());
    }
    Ok(())
}

pub(crate) fn headers_too_large() -> String {
    format!("the response headers are over the limit of {}", size(HEADERS_LIMIT as u64))
}

/// For JSON, which cannot carry a value that is not UTF-8.
pub fn as_text(headers: &HeaderMap) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
    headers.iter().map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))
}
