//! One call to `php-cgi`, over FastCGI.
//!
//! The crate `fastcgi-client` does not fit: its stream takes a closed connection for a complete answer, and it reads
//! nothing until the whole request is written, while PHP may answer first.

mod records;
mod variables;

use std::io::ErrorKind;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use fission_console_model::error::Result;
use futures_util::{FutureExt, StreamExt, stream};
use http::header::{self, HeaderMap, HeaderValue};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::task::AbortOnDropHandle;

use self::records::{Record, Request, TooLong};
pub(crate) use self::variables::Plan;
use crate::body::Body;
use crate::calls::CallGuard;
use crate::connection::{Connection, Connections, Reusable};
use crate::http1::{Decoder, Head};
use crate::message::{Call, MALFORMED, Response, check_head};
use crate::progress::failure;

/// A body up to this size shares a write with the variables.
const SMALL_BODY: usize = 8 * 1024;
/// The plan has the function's variables, which JSON can make six times as long.
const MAX_PLAN: usize = 1 << 20;
/// With this before it, CGI's head reads as HTTP's. Its status is one of the headers.
const STATUS_LINE: &[u8] = b"HTTP/1.1 200 OK\r\n";

/// Runs the load check, after which the event `loaded` or `error` is in the pipe. `None` if it did not pass.
pub(crate) async fn load(connections: &Arc<Connections>, programs: &str, line: &str) -> Option<Plan> {
    let mut request = Request::new();
    variables::put_load(&mut request, programs, line.len()).ok()?;
    let mut request = request.finish();
    records::put_body(&mut request, line.as_bytes());
    records::put_end_of_body(&mut request);
    let connection = connections.take().await.ok()?;
    connection.duplicate().ok()?.write_all(&request).await.ok()?;

    let (mut input, mut output) = (BytesMut::new(), BytesMut::from(STATUS_LINE));
    while output.len() <= MAX_PLAN {
        match records::take(&mut input).ok()? {
            Some(Record::Output(bytes)) => output.unsplit(bytes),
            Some(Record::End) => {
                drop(Reusable::new(connections, connection));
                Head::parse(&mut output, false).ok()?.filter(|head| !head.has_failed)?;
                return Plan::parse(output.rsplit(|byte| *byte == 0).nth(1)?, programs);
            }
            None => connection.read(&mut input).await.ok()?.then_some(())?,
        }
    }
    None
}

/// `None` if the worker had gone, and ran nothing of the call. Its body must be whole, since PHP needs the length.
pub(crate) async fn call(
    connections: &Arc<Connections>,
    plan: &Plan,
    guard: &Arc<CallGuard>,
    call: &Call,
) -> Result<Option<Response<Body>>> {
    let mut request = Request::new();
    if let Err(TooLong) = variables::put_call(&mut request, plan, guard.calls.settings.sessions.as_ref(), call) {
        guard.done();
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"))]);
        let body = Bytes::from_static(b"PHP takes no header and no address of over 64 KB\n").into();
        return Ok(Some(Response { status: 431, headers, body }));
    }
    let mut request = request.finish();
    let is_small = call.body.len() <= SMALL_BODY;
    if is_small {
        records::put_body(&mut request, &call.body);
        records::put_end_of_body(&mut request);
    }

    let connection = match connections.take().await {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => return Ok(None),
        connection => connection.inspect_err(|_| guard.done())?,
    };
    guard.set_socket(connection.socket().clone());
    let Ok(written) = connection.write(&request) else { return Ok(None) };
    let sender = if written < request.len() || !is_small {
        let body = (!is_small).then(|| call.body.clone());
        Some(AbortOnDropHandle::new(tokio::spawn(send(connection.duplicate()?, request.split_off(written), body))))
    } else {
        None
    };
    let exchange = Exchange {
        guard: guard.clone(),
        connections: connections.clone(),
        connection: Some(connection),
        sender,
        input: BytesMut::new(),
        output: BytesMut::from(STATUS_LINE),
        decoder: None,
    };
    exchange.respond(call.method == "HEAD").await
}

/// Sends what one write did not, and says whether all went out. PHP may answer before it has read the body.
async fn send(mut socket: tokio::net::UnixStream, mut pending: Vec<u8>, body: Option<Bytes>) -> bool {
    if let Some(body) = body {
        for part in body.chunks(records::MAX_CONTENT) {
            if socket.write_all(&pending).await.is_err() {
                return false;
            }
            pending.clear();
            records::put_body(&mut pending, part);
        }
        records::put_end_of_body(&mut pending);
    }
    socket.write_all(&pending).await.is_ok()
}

struct Exchange {
    guard: Arc<CallGuard>,
    connections: Arc<Connections>,
    /// `None` once the request has ended.
    connection: Option<Connection>,
    sender: Option<AbortOnDropHandle<bool>>,
    /// Records as they arrive, and the response that they carry.
    input: BytesMut,
    output: BytesMut,
    /// `None` until the head has come.
    decoder: Option<Decoder>,
}

impl Exchange {
    async fn respond(mut self, is_head: bool) -> Result<Option<Response<Body>>> {
        let mut head = loop {
            match self.read().await {
                Ok(true) => self.take_records()?,
                Err(error) if error.kind() == ErrorKind::ConnectionReset && self.has_not_run().await => {
                    return Ok(None);
                }
                Ok(false) | Err(_) => return Err(Box::pin(self.guard.broken()).await),
            }
            match Head::parse(&mut self.output, false).map_err(|why| self.guard.malformed(&why))? {
                Some(head) => break head,
                None if self.connection.is_none() => return Err(self.guard.malformed(MALFORMED)),
                None => {}
            }
        };
        self.guard.answered();
        let status = take_status(&mut head.headers);
        let size = if is_head || matches!(status, 204 | 304) { Some(0) } else { head.size };
        self.decoder = Some(size.map_or(Decoder::UntilClose, Decoder::Sized));
        if self.connection.is_some() {
            // For the cause of a failure, and for a session that the caller's next request will need.
            self.guard.calls.drain_output();
        }
        if head.has_failed {
            return Err(self.guard.failed());
        }
        check_head(status.into(), &head.headers).map_err(|why| self.guard.progress.fail(failure(&why, "")))?;

        let (mut arrived, guard) = (self.decode(), self.guard.clone());
        // Nothing polls a body that has no bytes, and dropping it would cut the script short.
        while size == Some(0) && self.connection.is_some() {
            arrived = self.next_chunk().await?.unwrap_or_default();
        }
        let has_ended = self.connection.is_none();
        if has_ended {
            self.check_end()?;
        }
        let size = head.size.or((has_ended && !is_head).then_some(arrived.len() as u64));
        let next = async |mut exchange: Self| Some((exchange.next_chunk().await.transpose()?, exchange));
        let rest = (!has_ended).then(|| stream::unfold(self, next).boxed());
        let body = Body { size, is_ready: has_ended || head.is_done, arrived, rest, _guard: Some(guard) };
        Ok(Some(Response { status, headers: head.headers, body }))
    }

    /// A reset says only that some of the request was unread, and PHP starts a script before it has read all. So only a
    /// clean exit, which `php-cgi` makes between requests, shows that nothing ran.
    async fn has_not_run(&self) -> bool {
        self.output.len() == STATUS_LINE.len() && self.guard.calls.process.wait_briefly().await == Some(0)
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        while self.connection.is_some() {
            match self.read().await {
                Ok(true) => self.take_records()?,
                Ok(false) | Err(_) => return Err(Box::pin(self.guard.broken()).await),
            }
            let chunk = self.decode();
            if !chunk.is_empty() {
                return Ok(Some(chunk));
            }
        }
        self.check_end().map(|()| None)
    }

    async fn read(&mut self) -> std::io::Result<bool> {
        self.connection.as_ref().expect("it is kept until the request has ended").read(&mut self.input).await
    }

    fn take_records(&mut self) -> Result<()> {
        while self.connection.is_some() {
            match records::take(&mut self.input).map_err(|_| self.guard.malformed(MALFORMED))? {
                Some(Record::Output(bytes)) => self.output.unsplit(bytes),
                Some(Record::End) => self.finish(),
                None => break,
            }
        }
        Ok(())
    }

    /// Takes what has come of the body. Bytes past its declared length are dropped.
    fn decode(&mut self) -> Bytes {
        let mut output = std::mem::take(&mut self.output);
        self.decoder.as_mut().and_then(|decoder| decoder.decode(&mut output).ok()).unwrap_or_default()
    }

    /// PHP ends a request in the same way after a fatal error.
    fn check_end(&self) -> Result<()> {
        let reported = self.guard.progress.lock().error.clone();
        match (self.decoder, reported) {
            (Some(Decoder::Sized(0)), _) | (Some(Decoder::UntilClose), None) => Ok(()),
            (_, Some(error)) => Err(error),
            (_, None) => Err(self.guard.progress.fail(failure("the response is shorter than its Content-Length", ""))),
        }
    }

    fn finish(&mut self) {
        self.guard.calls.drain_output();
        let is_sent = self.sender.take().is_none_or(|sender| matches!(sender.now_or_never(), Some(Ok(true))));
        match self.connection.take() {
            Some(connection) if is_sent && self.input.is_empty() => {
                self.guard.keep(Reusable::new(&self.connections, connection))
            }
            // The sender's duplicate would keep it open for a moment more.
            other => _ = other.inspect(|connection| connection.socket().close()),
        }
        self.guard.done();
    }
}

impl Drop for Exchange {
    /// PHP stops at its next write. It takes another connection only when the script is over, which tells us when.
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        connection.socket().close();
        let (Some(_), Ok(runtime)) = (self.decoder, tokio::runtime::Handle::try_current()) else { return };
        let (connections, guard) = (self.connections.clone(), self.guard.clone());
        runtime.spawn(async move {
            if let Ok(mut probe) = connections.connect().await {
                let _ = probe.shutdown().await;
                let _ = probe.read_u8().await;
            }
            guard.calls.drain_output();
            guard.done();
        });
    }
}

/// Removes CGI's `Status: 404 Not Found`. One that has no number is an ordinary header.
fn take_status(headers: &mut HeaderMap) -> u16 {
    let number =
        |value: &HeaderValue| str::from_utf8(value.as_bytes().split(|byte| *byte == b' ').next()?).ok()?.parse().ok();
    let status = headers.get_all("status").iter().find_map(number);
    status.inspect(|_| _ = headers.remove("status")).unwrap_or(200)
}
