//! A call that has been answered, or has failed. It is recorded in history when its body ends or is dropped.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::{Stream, StreamExt};
use uuid::Uuid;

use super::running::{Ended, RunningCall, error_status};
use crate::engine::{Body, Response};
use crate::error::{Error, Result, size};
use crate::records::CallSource;
use crate::supervisor::failure;

pub struct Answer {
    pub id: Uuid,
    /// The function's own failure is `FunctionError`, with its trace as the detail.
    pub response: Result<Response<AnswerBody>>,
    pub(super) ended: Option<Ended>,
}

/// Owns the call's permit on its worker, and its entry among the running calls.
pub struct AnswerBody {
    /// First, so that the call is in history before the worker's later output is sent after it.
    running: RunningCall,
    body: Body,
    limit: u64,
}

/// A call with all of its answer.
pub struct CallResult {
    pub id: Uuid,
    pub duration: Duration,
    pub logs: String,
    pub response: Result<Response>,
}

impl Answer {
    pub(super) fn new(mut running: RunningCall, response: Result<Response<Body>>, limit: u64) -> Self {
        let id = running.id();
        match response {
            Ok(response) => {
                running.set_status(response.status);
                Self { id, response: Ok(response.map(|body| AnswerBody { running, body, limit })), ended: None }
            }
            Err(error) => Self { id, ended: Some(running.end(Some(&error))), response: Err(error) },
        }
    }

    /// Reads the body, within the size limit. `on_growth` is told of its size so far.
    pub async fn collect(self, on_growth: impl AsyncFnMut(usize)) -> CallResult {
        let (Ended { duration, logs }, response) = match self.response {
            Err(error) => (self.ended.unwrap_or_default(), Err(error)),
            Ok(Response { status, headers, mut body }) => {
                let (ended, whole) = body.read_and_end(on_growth).await;
                (ended, whole.map(|body| Response { status, headers, body }))
            }
        };
        CallResult { id: self.id, duration, logs, response }
    }
}

impl AnswerBody {
    /// As the head declared it. The answer to HEAD has a size, and no bytes.
    pub fn size(&self) -> Option<u64> {
        self.body.size()
    }

    /// Whether the handler has made all of it, and it is small enough to collect.
    pub fn is_ready(&self) -> bool {
        self.body.is_ready() && self.size().is_some_and(|size| size <= self.limit)
    }

    /// All of it, if all has arrived.
    pub fn take_whole(&mut self) -> Option<Bytes> {
        self.body.take_whole().inspect(|whole| self.running.bytes_sent += whole.len() as u64)
    }

    /// Within the size limit. `on_growth` is told of its size so far.
    pub async fn read_all(&mut self, on_growth: impl AsyncFnMut(usize)) -> Result<Bytes> {
        self.read_and_end(on_growth).await.1
    }

    async fn read_and_end(&mut self, on_growth: impl AsyncFnMut(usize)) -> (Ended, Result<Bytes>) {
        let whole = self.read_within_limit(on_growth).await;
        self.running.bytes_sent += whole.as_ref().map_or(0, |whole| whole.len() as u64);
        (self.running.end(whole.as_ref().err()), whole)
    }

    async fn read_within_limit(&mut self, mut on_growth: impl AsyncFnMut(usize)) -> Result<Bytes> {
        let limit = self.limit;
        let check = |length: u64| if length > limit { Err(too_large(limit)) } else { Ok(()) };
        if let Some(whole) = self.body.take_whole() {
            return check(whole.len() as u64).map(|()| whole);
        }
        check(self.size().unwrap_or(0))?;
        let mut all = BytesMut::new();
        while let Some(chunk) = self.body.next().await.transpose()? {
            check((all.len() + chunk.len()) as u64)?;
            on_growth(all.len() + chunk.len()).await;
            all.extend_from_slice(&chunk);
        }
        Ok(all.freeze())
    }
}

fn too_large(limit: u64) -> Error {
    failure(&format!("the response is over the limit of {}", size(limit)), "")
}

impl Stream for AnswerBody {
    type Item = Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let next = ready!(self.body.poll_next_unpin(context));
        match &next {
            Some(Ok(chunk)) => self.running.bytes_sent += chunk.len() as u64,
            Some(Err(error)) => drop(self.running.end(Some(error))),
            None => drop(self.running.end(None)),
        }
        Poll::Ready(next)
    }
}

impl CallResult {
    /// Why it failed, if it did.
    pub(super) fn failure(&self, source: CallSource) -> Option<String> {
        match &self.response {
            Ok(response) => source.has_failed(response.status, None).then(|| error_status(response.status)),
            Err(error) => Some(error.message.clone()),
        }
    }
}
