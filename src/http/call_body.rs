//! The bodies of a call: the caller's on its way in, and the function's on its way out.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::http::{Method, StatusCode, header};
use actix_web::{HttpRequest, web::Payload};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use tokio::sync::mpsc;

use super::buffer_budget::SMALL_BODY;
use super::{AppState, body};
use crate::engine::{Upload, UploadKind};
use crate::error::{Error, Result};
use crate::service::{AnswerBody, Callable};

/// After such a request's head, actix takes all that follows on the connection for its body.
pub fn asks_for_websocket(request: &HttpRequest) -> bool {
    let headers = request.headers();
    headers.get_all(header::UPGRADE).any(|value| value.as_bytes().trim_ascii().eq_ignore_ascii_case(b"websocket"))
        && request.head().upgrade()
        && !headers.contains_key(header::TRANSFER_ENCODING)
        && body::declared_length(request).unwrap_or(0) == 0
}

/// A handler takes its body whole, so a slow upload holds no worker. An application reads a large one as it arrives.
pub async fn read(request: &HttpRequest, payload: Payload, function: &Callable) -> Result<(Bytes, Option<Upload>)> {
    let service = &AppState::of(request).service;
    let (limit, declared) = (service.limits.max_body, body::declared_length(request));
    let kind = match declared {
        _ if asks_for_websocket(request) && !function.takes_streams() => return Ok((Bytes::new(), None)),
        _ if asks_for_websocket(request) => {
            let chunks = payload
                .map_err(|_| Error::invalid("the caller has left"))
                .take_while(|chunk| std::future::ready(chunk.is_ok()));
            return Ok((Bytes::new(), Some(forward(UploadKind::WebSocket, chunks))));
        }
        _ if !function.takes_streams() || !service.calls.takes_uploads() => None,
        Some(length) => (SMALL_BODY as u64..=limit).contains(&length).then_some(UploadKind::Sized(length)),
        None => request.headers().contains_key(header::TRANSFER_ENCODING).then_some(UploadKind::Chunked),
    };
    let Some(kind) = kind else { return Ok((body::of_call(request, payload, function).await?, None)) };
    let mut received = 0;
    let chunks = body::with_stall_timeout(request, payload).map(move |chunk| {
        received += chunk.as_ref().map_or(0, Bytes::len) as u64;
        if received > limit { Err(Error::too_large("the request's body", limit)) } else { chunk }
    });
    Ok((Bytes::new(), Some(forward(kind, chunks))))
}

/// Reads only as fast as the worker does. A payload cannot leave this thread, so a task here passes it on.
fn forward(kind: UploadKind, chunks: impl Stream<Item = Result<Bytes>> + 'static) -> Upload {
    let (sender, receiver) = mpsc::channel(1);
    actix_web::rt::spawn(async move {
        let mut chunks = pin!(chunks.take_until(sender.closed()));
        while let Some(chunk) = chunks.next().await {
            let is_last = chunk.is_err();
            if sender.send(chunk).await.is_err() || is_last {
                break;
            }
        }
    });
    Upload { kind, chunks: receiver }
}

/// What the caller gets of the function's body.
pub async fn respond(request: &HttpRequest, status: StatusCode, mut body: AnswerBody) -> Result<BoxBody> {
    // actix would send these bytes, and the caller would take them for the next answer.
    if matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
        return Ok(BoxBody::new(actix_web::body::None::new()));
    }
    let size = body.size().map_or(BodySize::Stream, BodySize::Sized);
    if request.method() == Method::HEAD {
        return Ok(BoxBody::new(Streamed { size, body: None, error: None }));
    }
    if let Some(whole) = body.take_whole() {
        return Ok(BoxBody::new(whole));
    }
    // actix cannot frame a stream on a connection that asked for an upgrade.
    let must_collect = asks_for_websocket(request) && status != StatusCode::SWITCHING_PROTOCOLS;
    // If there is room, a slow reader holds memory rather than a worker.
    let mut reservation = AppState::of(request).buffer_budget.reserve(request);
    if must_collect || (body.is_ready() && reservation.grow_to(body.size().unwrap_or(0) as usize).is_ok()) {
        let limit = AppState::of(request).service.limits.max_body;
        return Ok(BoxBody::new(body.read_all(async |size| reservation.wait_for(size, limit).await).await?));
    }
    Ok(BoxBody::new(Streamed { size, body: Some(body), error: None }))
}

struct Streamed {
    size: BodySize,
    body: Option<AnswerBody>,
    error: Option<Error>,
}

impl MessageBody for Streamed {
    type Error = Error;

    fn size(&self) -> BodySize {
        self.size
    }

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        let Some(body) = &mut self.body else { return Poll::Ready(self.error.take().map(Err)) };
        match ready!(body.poll_next_unpin(context)) {
            Some(Err(error)) => {
                // An error cuts the connection at once, so actix first gets a turn to send what came before it.
                (self.body, self.error) = (None, Some(error));
                context.waker().wake_by_ref();
                Poll::Pending
            }
            next => Poll::Ready(next),
        }
    }
}
