//! A call from the server. Its answer stays open until the call is over, so Fission keeps the pod, and counts the slot,
//! through background work too.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use fission_console_model::error::{Error, Result};
use fission_console_supervisor::{Body, Call, LateOutput, Progress, Response, UploadKind};
use futures_util::{FutureExt, StreamExt, stream};
use hyper::header::{self, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;
use tokio_util::task::TaskTracker;

use crate::envelope::{Acknowledge, Envelope, Headers, STALE};
use crate::function::Function;
use crate::record::{Head, MAX_DATA, Record};
use crate::request::{self, Answer, Request};

/// A quicker call is answered in one piece.
const ACKNOWLEDGE_AFTER: Duration = Duration::from_millis(200);
/// How often a running call's log is sent.
const LOG_INTERVAL: Duration = Duration::from_secs(1);

/// Records that go out together.
struct Batch {
    bytes: Bytes,
    is_last: bool,
}

pub async fn serve(function: Arc<Function>, envelope: Envelope, mut request: Request, tasks: &TaskTracker) -> Answer {
    let upgrade = request.headers().contains_key(header::UPGRADE).then(|| hyper::upgrade::on(&mut request));
    let sessions_size = envelope.call.as_ref().map_or(0, |head| head.sessions_size);
    // They are taken from the body's start.
    let has_sessions = sessions_size > 0;
    let mut call = match envelope.call.map(|head| head.into_call()) {
        Some(None) => return request::text(400, "the envelope's headers cannot be read"),
        call => call.flatten(),
    };
    if let Some(call) = &mut call
        && let Err(error) = request::read_body(request.into_body(), call, has_sessions, u64::MAX).await
    {
        return request::failure(error);
    }
    if let Some(call) = &mut call {
        call.sessions = call.body.split_to(sessions_size.min(call.body.len()));
    }
    if envelope.revision != function.revision {
        return request::text(STALE, "this pod runs another revision");
    }
    let (sender, mut batches) = mpsc::channel(1);
    let progress = call.as_ref().map(|call| call.progress.clone()).unwrap_or_default();
    let acknowledge = envelope.acknowledge;
    let relay = Relay { function, progress, acknowledge, sender, records: BytesMut::new(), sent: Sent::default() };
    if let Some((upgrade, call)) = upgrade.and_then(|upgrade| Some((upgrade, call.take()?))) {
        tasks.spawn(tunnel(upgrade, relay, call, batches));
        let mut answer = request::text(101, "");
        answer.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
        answer.headers_mut().insert(header::UPGRADE, HeaderValue::from_static("websocket"));
        return answer;
    }
    tasks.spawn(relay.run(call));
    match batches.recv().await {
        Some(Batch { bytes, is_last: true }) => request::whole(bytes),
        first => {
            let rest = stream::poll_fn(move |context| batches.poll_recv(context));
            request::streamed(stream::iter(first).chain(rest).map(|batch| Ok(batch.bytes)))
        }
    }
}

/// A call that may become a WebSocket: the caller's bytes come in as they are, and records go out.
async fn tunnel(upgrade: OnUpgrade, relay: Relay, mut call: Call, mut batches: mpsc::Receiver<Batch>) {
    let Ok(connection) = upgrade.await else { return };
    let (reader, mut writer) = tokio::io::split(TokioIo::new(connection));
    let (upload, reading) = request::upload(UploadKind::WebSocket, reader);
    call.upload = Some(upload);
    tokio::spawn(relay.run(Some(call)));
    let writing = async {
        while let Some(batch) = batches.recv().await {
            writer.write_all(&batch.bytes).await?;
        }
        writer.shutdown().await
    };
    tokio::select! { () = reading => {}, _ = writing => {} }
}

struct Relay {
    function: Arc<Function>,
    progress: Arc<Progress>,
    acknowledge: Acknowledge,
    sender: mpsc::Sender<Batch>,
    /// Those that have not been sent.
    records: BytesMut,
    sent: Sent,
}

#[derive(Default)]
struct Sent {
    anything: bool,
    error: bool,
}

/// The server has hung up.
struct Gone;

impl Relay {
    async fn run(mut self, call: Option<Call>) {
        let id = call.as_ref().map(|call| call.id);
        if self.relay(call).await.is_ok() {
            self.send(true).await.ok();
        }
        let mut report = self.progress.lock();
        report.is_recorded = true;
        let error = report.error.as_ref().filter(|_| !self.sent.error).map(|error| error.message.clone());
        if !report.log.is_empty() || error.is_some() {
            self.function.printed(LateOutput { call: id, logs: report.log.text(), error });
        }
    }

    async fn relay(&mut self, call: Option<Call>) -> Result<(), Gone> {
        if self.acknowledge == Acknowledge::AtOnce {
            self.send(false).await?;
        }
        let (function, progress, (ends, over)) = (self.function.clone(), self.progress.clone(), oneshot::channel());
        let response = async move {
            let Some(call) = call else {
                let nothing = Response { status: 204, headers: Default::default(), body: Body::default() };
                return function.load(&progress).await.map(|_| nothing);
            };
            function.call(call, ends).await
        };
        let ended = match self.wait(response).await? {
            Ok(response) => self.pass_on(response).await?,
            Err(error) => Err(error),
        };
        let last = ended.map_or_else(|error| self.abort(error), |()| Record::End);
        self.take_progress();
        last.encode(&mut self.records);
        self.send_and_wait(over).await.map(drop)
    }

    async fn pass_on(&mut self, Response { status, headers, mut body }: Response<Body>) -> Result<Result<()>, Gone> {
        self.take_progress();
        let head = Head { status, headers: Headers::of(&headers), size: body.size(), is_ready: body.is_ready() };
        Record::Head(head).encode(&mut self.records);
        loop {
            let mut chunk = match self.send_and_wait(body.next()).await? {
                Some(Ok(chunk)) => chunk,
                end => return Ok(end.transpose().map(drop)),
            };
            while !chunk.is_empty() {
                Record::Data(chunk.split_to(chunk.len().min(MAX_DATA))).encode(&mut self.records);
            }
            if self.records.len() >= MAX_DATA {
                self.send(false).await?;
            }
        }
    }

    fn abort(&self, error: Error) -> Record {
        self.progress.lock().error.get_or_insert(error);
        Record::Abort
    }

    /// Sends what there is, unless `future` is ready.
    async fn send_and_wait<T>(&mut self, future: impl Future<Output = T>) -> Result<T, Gone> {
        let mut future = pin!(future);
        if let Some(ready) = future.as_mut().now_or_never() {
            return Ok(ready);
        }
        self.send(false).await?;
        self.wait(future).await
    }

    /// Sends the log meanwhile.
    async fn wait<T>(&mut self, future: impl Future<Output = T>) -> Result<T, Gone> {
        let mut future = pin!(future);
        loop {
            let may_send = self.sent.anything || self.acknowledge != Acknowledge::Never;
            let interval = if self.sent.anything { LOG_INTERVAL } else { ACKNOWLEDGE_AFTER };
            tokio::select! {
                biased;
                () = self.sender.closed() => return Err(Gone),
                ready = &mut future => return Ok(ready),
                () = sleep(interval), if may_send => self.send(false).await?,
            }
        }
    }

    async fn send(&mut self, is_last: bool) -> Result<(), Gone> {
        // The log is taken only once there is room, so that it is not lost with the connection.
        let sender = self.sender.clone();
        let room = sender.reserve().await.map_err(|_| Gone)?;
        self.take_progress();
        if !std::mem::replace(&mut self.sent.anything, true) && self.records.is_empty() {
            Record::Empty.encode(&mut self.records);
        }
        if !self.records.is_empty() {
            room.send(Batch { bytes: std::mem::take(&mut self.records).freeze(), is_last });
        }
        Ok(())
    }

    fn take_progress(&mut self) {
        let mut report = self.progress.lock();
        let cold = std::mem::take(&mut report.cold).then_some(Record::Cold);
        let log = (!report.log.is_empty()).then(|| Record::Log(std::mem::take(&mut report.log)));
        let error = report.error.as_ref().filter(|_| !std::mem::replace(&mut self.sent.error, true));
        let records = [cold, log, error.map(|error| Record::Error(error.into()))];
        records.into_iter().flatten().for_each(|record| record.encode(&mut self.records));
        for part in std::mem::take(&mut report.session_changes).chunks(MAX_DATA) {
            Record::Sessions(Bytes::copy_from_slice(part)).encode(&mut self.records);
        }
    }
}
