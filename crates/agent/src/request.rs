//! What the agent's handlers share: reading a request's body, and the type of their answers.

use std::{io::SeekFrom, time::Duration};

use bytes::{Bytes, BytesMut};
use fission_console_model::error::{Code, Error, Result};
use fission_console_supervisor::{Call, Upload, UploadKind};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Body as _, Frame, Incoming};
use hyper::{StatusCode, header};
use tokio::io::{AsyncRead, AsyncSeekExt, AsyncWriteExt};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::io::ReaderStream;

/// A larger body waits in a file: the pod has little memory beyond the function's.
const IN_MEMORY: usize = 64 * 1024;
const MAX_PAUSE: Duration = Duration::from_secs(30);

pub type Request = hyper::Request<Incoming>;
pub type Answer = hyper::Response<UnsyncBoxBody<Bytes, Error>>;

pub fn whole(body: impl Into<Bytes>) -> Answer {
    Answer::new(Full::new(body.into()).map_err(|never| match never {}).boxed_unsync())
}

pub fn streamed(chunks: impl Stream<Item = Result<Bytes>> + Send + 'static) -> Answer {
    Answer::new(StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync())
}

pub fn text(status: u16, text: impl Into<String>) -> Answer {
    let mut answer = whole(text.into());
    *answer.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    answer.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("text/plain; charset=utf-8"));
    answer
}

pub fn failure(error: Error) -> Answer {
    text(error.code.status(), error.message)
}

/// Reads all of it before the call starts, since Fission's router may cut an answer that begins earlier.
pub async fn read_body(body: Incoming, call: &mut Call, in_memory: bool, limit: u64) -> Result<()> {
    let too_large = || Error::too_large("the request's body", limit);
    if body.size_hint().lower() > limit {
        return Err(too_large());
    }
    let limited = Limited::new(body, usize::try_from(limit).unwrap_or(usize::MAX));
    let mut start = BytesMut::new();
    let mut chunks = limited.into_data_stream().map_err(|error| match error.is::<LengthLimitError>() {
        true => too_large(),
        false => Error::invalid(format!("the request's body cannot be read: {error}")),
    });
    let stalled = |_| Error::new(Code::RequestTimeout, "the request's body stopped arriving");
    let mut next_chunk = async || timeout(MAX_PAUSE, chunks.try_next()).await.map_err(stalled)?;
    while start.len() <= IN_MEMORY || in_memory {
        let Some(chunk) = next_chunk().await? else {
            call.body = start.freeze();
            return Ok(());
        };
        start.extend_from_slice(&chunk);
    }
    let mut file = tokio::fs::File::from_std(tempfile::tempfile()?);
    file.write_all(&start).await?;
    while let Some(chunk) = next_chunk().await? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    let size = file.stream_position().await?;
    file.seek(SeekFrom::Start(0)).await?;
    let (upload, sending) = upload(UploadKind::Sized(size), file);
    tokio::spawn(sending);
    call.upload = Some(upload);
    Ok(())
}

/// The future reads as fast as the worker does, and ends with the source. What the worker leaves is discarded.
pub fn upload(kind: UploadKind, source: impl AsyncRead + Unpin) -> (Upload, impl Future<Output = ()>) {
    let (sender, chunks) = mpsc::channel(1);
    let mut source = ReaderStream::with_capacity(source, if kind == UploadKind::WebSocket { 4096 } else { IN_MEMORY });
    let sending = async move {
        while let Some(chunk) = source.next().await {
            sender.send(chunk.map_err(|_| Error::invalid("the request's body broke off"))).await.ok();
        }
    };
    (Upload { kind, chunks }, sending)
}
