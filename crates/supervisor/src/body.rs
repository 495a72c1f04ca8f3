//! A response's body.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use fission_console_model::error::Result;
use futures_util::{Stream, StreamExt, stream::BoxStream};

use crate::calls::CallGuard;

/// A response's body, as it arrives. It yields no empty chunk. Dropping it before its end ends the call's stream.
#[derive(Default)]
pub struct Body {
    pub(crate) size: Option<u64>,
    pub(crate) is_ready: bool,
    pub(crate) arrived: Bytes,
    pub(crate) rest: Option<BoxStream<'static, Result<Bytes>>>,
    pub(crate) _guard: Option<Arc<CallGuard>>,
}

impl Body {
    /// One that another process relays. `rest` is what has not arrived yet.
    pub fn relayed(
        size: Option<u64>,
        is_ready: bool,
        arrived: Bytes,
        rest: Option<BoxStream<'static, Result<Bytes>>>,
    ) -> Self {
        Self { size, is_ready, arrived, rest, _guard: None }
    }

    /// As the head declared it. The answer to HEAD has a size, and no bytes.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// Whether the handler has made all of it, so that reading it to its end waits for nothing.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// All of it, if all has arrived.
    pub fn take_whole(&mut self) -> Option<Bytes> {
        self.rest.is_none().then(|| std::mem::take(&mut self.arrived))
    }
}

impl From<Bytes> for Body {
    fn from(whole: Bytes) -> Self {
        Self { size: Some(whole.len() as u64), is_ready: true, arrived: whole, ..Self::default() }
    }
}

impl Stream for Body {
    type Item = Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if !self.arrived.is_empty() {
            return Poll::Ready(Some(Ok(std::mem::take(&mut self.arrived))));
        }
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let next = rest.poll_next_unpin(context);
        if matches!(next, Poll::Ready(None | Some(Err(_)))) {
            self.rest = None;
        }
        next
    }
}
