//! One call over HTTP: the request goes out while the response comes back.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use fission_console_model::error::Result;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::io::AsyncWriteExt;
use tokio_util::task::AbortOnDropHandle;

use crate::body::Body;
use crate::calls::CallGuard;
use crate::connection::{Connection, Connections, Reusable};
use crate::http1::{self, Decoder, Head};
use crate::message::{Call, Response, Upload, UploadKind};

/// A body up to this size shares a write with the head.
const SMALL_BODY: usize = 8 * 1024;
/// Every server reads a request of this size at once, so if any of it is unread, no handler has seen it.
const ONE_READ: usize = 4096;

struct Exchange {
    guard: Arc<CallGuard>,
    connections: Arc<Connections>,
    /// `None` once the response has ended.
    connection: Option<Connection>,
    input: BytesMut,
    decoder: Decoder,
    is_reusable: bool,
    /// Sends what one write did not, and says whether all went out.
    sender: Option<AbortOnDropHandle<bool>>,
}

/// `None` if the worker had gone, and read nothing of the call.
pub async fn call(
    connections: &Arc<Connections>,
    guard: &Arc<CallGuard>,
    call: &mut Call,
) -> Result<Option<Response<Body>>> {
    let connection = match connections.take().await {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => return Ok(None),
        connection => connection.inspect_err(|_| guard.done())?,
    };
    guard.set_socket(connection.socket().clone());
    let is_small = call.body.len() <= SMALL_BODY;
    let mut request = Vec::with_capacity(512 + if is_small { call.body.len() } else { 0 });
    http1::put_request_head(&mut request, call);
    request.extend_from_slice(if is_small { &call.body } else { &[] });
    let Ok(written) = connection.write(&request) else { return Ok(None) };

    let mut exchange = Exchange {
        guard: guard.clone(),
        connections: connections.clone(),
        connection: Some(connection),
        input: BytesMut::new(),
        decoder: Decoder::UntilClose,
        is_reusable: false,
        sender: None,
    };
    let is_one_read = is_small && request.len() <= ONE_READ;
    let upload = call.upload.take_if(|upload| upload.kind != UploadKind::WebSocket);
    if written < request.len() || !is_small || upload.is_some() {
        let body = if is_small { Bytes::new() } else { call.body.clone() };
        exchange.send([request.split_off(written).into(), body], upload)?;
    }
    let Some(head) = exchange.read_head(call.upload.is_some()).await? else {
        let has_not_run = is_one_read && exchange.sender.is_none() && guard.progress.lock().error.is_none();
        return if has_not_run { Ok(None) } else { Err(Box::pin(guard.broken()).await) };
    };
    if head.status == 101 {
        exchange.send(Default::default(), call.upload.take())?;
    }
    (exchange.decoder, exchange.is_reusable) = head.decoder(&call.method);
    // A server may stop reading HTTP on a connection that asked for an upgrade.
    exchange.is_reusable &= call.upload.is_none();
    exchange.respond(head).await.map(Some)
}

impl Exchange {
    fn connection(&self) -> &Connection {
        self.connection.as_ref().expect("it is kept until the response has ended")
    }

    fn send(&mut self, start: [Bytes; 2], upload: Option<Upload>) -> io::Result<()> {
        let (mut socket, progress) = (self.connection().duplicate()?, self.guard.progress.clone());
        self.sender = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            match send(&mut socket, start, upload).await {
                Ok(Ok(())) => return true,
                Ok(Err(of_caller)) => {
                    progress.fail(of_caller);
                    let _ = rustix::net::shutdown(&socket, rustix::net::Shutdown::Both);
                }
                // The worker may have answered without reading it all.
                Err(_) => {}
            }
            false
        })));
        Ok(())
    }

    /// `None` if the worker closed the connection with some of the request unread.
    async fn read_head(&mut self, may_upgrade: bool) -> Result<Option<Head>> {
        loop {
            match self.read().await {
                Ok(true) => {}
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(None),
                Ok(false) | Err(_) => return Err(Box::pin(self.guard.broken()).await),
            }
            if let Some(head) = Head::parse(&mut self.input, may_upgrade).map_err(|why| self.guard.malformed(&why))? {
                return Ok(Some(head));
            }
        }
    }

    async fn respond(mut self, head: Head) -> Result<Response<Body>> {
        if head.is_done {
            self.guard.done();
        } else {
            self.guard.answered();
        }
        let (arrived, guard) = (self.decode()?, self.guard.clone());
        if head.has_failed {
            return Err(guard.failed());
        }
        let rest = self.connection.is_some().then(|| {
            let next = async |mut exchange: Self| Some((exchange.next_chunk().await.transpose()?, exchange));
            stream::unfold(self, next).boxed()
        });
        let body = Body { size: head.size, is_ready: head.is_done, arrived, rest, _guard: Some(guard) };
        Ok(Response { status: head.status, headers: head.headers, body })
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        while self.connection.is_some() {
            match self.read().await {
                Ok(true) => {}
                _ if self.decoder == Decoder::UntilClose => {
                    self.finish();
                    return self.guard.progress.lock().error.clone().map_or(Ok(None), Err);
                }
                _ => return Err(Box::pin(self.guard.broken()).await),
            }
            let chunk = self.decode()?;
            if !chunk.is_empty() {
                return Ok(Some(chunk));
            }
        }
        Ok(None)
    }

    async fn read(&mut self) -> io::Result<bool> {
        self.connection.as_ref().expect("it is kept until the response has ended").read(&mut self.input).await
    }

    fn decode(&mut self) -> Result<Bytes> {
        let chunk = self.decoder.decode(&mut self.input).map_err(|why| self.guard.malformed(&why))?;
        if self.decoder.has_ended() {
            self.finish();
        } else if self.input.is_empty() {
            // An idle stream holds no buffer.
            self.input = BytesMut::new();
        }
        Ok(chunk)
    }

    /// The response has ended. Its connection is kept only after a clean exchange.
    fn finish(&mut self) {
        self.guard.calls.drain_output();
        let is_sent = self.sender.take().is_none_or(|sender| matches!(sender.now_or_never(), Some(Ok(true))));
        let is_clean = self.is_reusable && is_sent && self.input.is_empty();
        if let Some(connection) = self.connection.take_if(|_| is_clean) {
            self.guard.keep(Reusable::new(&self.connections, connection));
        }
        self.close();
    }

    fn close(&mut self) {
        // Others hold its descriptor too.
        self.connection.take().inspect(|connection| connection.socket().close());
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.close();
    }
}

/// The inner error is the caller's.
async fn send(
    socket: &mut tokio::net::UnixStream,
    start: [Bytes; 2],
    upload: Option<Upload>,
) -> io::Result<Result<()>> {
    for bytes in start {
        socket.write_all(&bytes).await?;
    }
    let Some(Upload { kind, mut chunks }) = upload else { return Ok(Ok(())) };
    while let Some(chunk) = chunks.recv().await {
        match chunk {
            Err(error) => return Ok(Err(error)),
            Ok(chunk) if chunk.is_empty() => {}
            Ok(chunk) if kind == UploadKind::Chunked => {
                socket.write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), &chunk, b"\r\n"].concat()).await?;
            }
            Ok(chunk) => socket.write_all(&chunk).await?,
        }
    }
    match kind {
        UploadKind::Sized(_) => {}
        UploadKind::Chunked => socket.write_all(b"0\r\n\r\n").await?,
        UploadKind::WebSocket => socket.shutdown().await?,
    }
    Ok(Ok(()))
}
