//! An agent's answer, turned back into a response and a log. The function's code could have written any of it.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use uuid::Uuid;

use super::{CallPath, queue::Slot};
use crate::agent::record::{Head, Record};
use crate::auth::Tenant;
use crate::engine::fission::pods::{self, Pods};
use crate::engine::fission::pools::PodUse;
use crate::engine::fission::router::{self, AgentConnection};
use crate::engine::{Body, Busy, Call, HeaderMap, LateOutput, Response, Target, Upload};
use crate::error::{Error, Result};
use crate::model::is_hop_by_hop;
use crate::supervisor::{Log, MALFORMED, Progress, check_head, failure, timed_out};

pub struct Answer {
    path: Arc<CallPath>,
    tenant: Tenant,
    slot: Slot,
    connection: AgentConnection,
    /// What has arrived, and is no whole record yet.
    input: BytesMut,
    /// Likewise, of a change to PHP's sessions.
    session_changes: BytesMut,
    id: Uuid,
    progress: Arc<Progress>,
    since: Instant,
    /// Whether the call was over by the time that its answer began.
    came_whole: bool,
    is_head_request: bool,
    /// A WebSocket's bytes from the caller.
    upload: Option<Upload>,
    /// Of a body whose size was declared.
    remaining: Option<u64>,
    /// The call's first failure, also once it is in history.
    error: Option<Error>,
}

/// What a record means for the response.
enum Event {
    Head(Head),
    Data(Bytes),
    End,
}

impl Answer {
    pub fn new(
        path: &Arc<CallPath>,
        tenant: &Tenant,
        mut slot: Slot,
        mut connection: AgentConnection,
        call: &mut Call,
    ) -> Self {
        slot.set_pod(std::mem::take(&mut connection.pod));
        Self {
            path: path.clone(),
            tenant: tenant.clone(),
            slot,
            came_whole: connection.is_whole(),
            connection,
            input: BytesMut::new(),
            session_changes: BytesMut::new(),
            id: call.id,
            progress: call.progress.clone(),
            since: Instant::now(),
            is_head_request: call.method == "HEAD",
            upload: call.upload.take(),
            remaining: None,
            error: None,
        }
    }

    /// Returns with the head. A task reads what has not arrived by then, and holds the slot.
    pub async fn read(mut self) -> Result<Response<Body>> {
        let (size, is_ready, response) = match timeout(self.limit(), self.read_head()).await {
            Ok(Ok(head)) => head,
            Ok(Err(error)) => return Err(self.abandon(error)),
            Err(_) => return Err(timed_out(self.slot.target().timeout)),
        };
        let mut arrived = BytesMut::new();
        let ended = loop {
            match self.next_arrived() {
                Ok(Some(Event::Data(data))) => arrived.extend_from_slice(&data),
                Ok(Some(Event::End)) => break Some(Ok(())),
                Ok(Some(Event::Head(_))) => break Some(Err(malformed())),
                Ok(None) => break None,
                Err(error) => break Some(Err(error)),
            }
        };
        let rest = match ended {
            Some(Ok(())) => {
                self.finish();
                None
            }
            Some(Err(error)) => Some(stream::iter([Err(self.abandon(error))]).boxed()),
            None => {
                let (sender, mut chunks) = mpsc::channel(1);
                tokio::spawn(self.stream(sender));
                Some(stream::poll_fn(move |context| chunks.poll_recv(context)).boxed())
            }
        };
        Ok(response.map(|()| Body::relayed(size, is_ready, arrived.freeze(), rest)))
    }

    async fn read_head(&mut self) -> Result<(Option<u64>, bool, Response<()>)> {
        let Event::Head(Head { status, headers, size, is_ready }) = self.next().await? else { return Err(malformed()) };
        let sent = headers.to_map().ok_or_else(malformed)?;
        let kept = sent.iter().filter(|(name, _)| !is_hop_by_hop(name.as_str()));
        let headers: HeaderMap = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        self.upload.take_if(|_| status != 101);
        let checked = if self.upload.is_some() { 200 } else { status };
        check_head(checked.into(), &headers).map_err(|why| failure(&why, ""))?;
        self.remaining = if self.is_head_request || matches!(status, 204 | 304) { Some(0) } else { size };
        Ok((size, is_ready, Response { status, headers, body: () }))
    }

    /// Passes the body on at the caller's pace. Hanging up tells the agent that the caller has left.
    async fn stream(mut self, sender: mpsc::Sender<Result<Bytes>>) {
        let (limit, uploading) = (self.limit(), self.connection.upload(self.upload.take()));
        let passing = async {
            loop {
                match self.next().await? {
                    Event::Data(data) if data.is_empty() => {}
                    Event::Data(data) => drop(sender.send(Ok(data)).await),
                    Event::End => return Ok(()),
                    Event::Head(_) => return Err(malformed()),
                }
            }
        };
        let ended = tokio::select! {
            biased;
            ended = timeout(limit, passing) => ended,
            () = sender.closed() => return,
            () = uploading => return,
        };
        match ended.unwrap_or_else(|_| Err(timed_out(self.slot.target().timeout))) {
            Ok(()) => self.finish(),
            Err(error) => drop(sender.send(Err(self.abandon(error))).await),
        }
    }

    /// After a failure. One that the agent reported is followed by the rest of the log.
    fn abandon(self, error: Error) -> Error {
        if self.error.is_some() {
            self.finish();
        }
        error
    }

    /// The response is over. What follows is the log of its background work.
    fn finish(mut self) {
        while let Ok(Some(_)) = self.next_arrived() {}
        if !self.connection.has_ended() {
            tokio::spawn(timeout(self.limit(), async move {
                while self.read_more().await {
                    while self.next_arrived().is_ok_and(|event| event.is_some()) {}
                    if self.input.len() > Record::MAX_SIZE {
                        break;
                    }
                }
            }));
        }
    }

    async fn next(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.next_arrived()? {
                return Ok(event);
            }
            if !self.read_more().await {
                return Err(Box::pin(self.cause_of_cut()).await);
            }
        }
    }

    /// False once the answer has ended or was cut.
    async fn read_more(&mut self) -> bool {
        if self.input.is_empty() {
            // An idle stream holds no buffer.
            self.input = BytesMut::new();
        }
        self.connection.read().await.map(|chunk| self.input.extend_from_slice(&chunk)).is_some()
    }

    /// The next that has arrived whole. Logs and failures on the way are noted.
    fn next_arrived(&mut self) -> Result<Option<Event>> {
        while let Some(record) = Record::decode(&mut self.input)? {
            match record {
                Record::Empty => {}
                Record::Cold => {
                    let mut report = self.progress.lock();
                    (report.cold, report.loaded) = (true, Some(std::time::Instant::now()));
                    drop(report);
                    self.path.registrations.forget_unserved(self.tenant.namespace());
                }
                Record::Log(log) => self.note(&log, None),
                Record::Error(error) if self.error.is_none() => {
                    let error = self.error.insert(error.into()).clone();
                    self.note(&Log::default(), Some(error));
                }
                Record::Error(_) => {}
                Record::Sessions(changes) => {
                    if let Some(sessions) = self.path.sessions.of(&self.tenant, self.slot.target()) {
                        self.session_changes.extend_from_slice(&changes);
                        sessions.apply(&mut self.session_changes);
                    }
                }
                Record::Head(head) => return Ok(Some(Event::Head(head))),
                Record::Data(data) => {
                    if let Some(remaining) = &mut self.remaining {
                        *remaining = remaining.checked_sub(data.len() as u64).ok_or_else(malformed)?;
                    }
                    return Ok(Some(Event::Data(data)));
                }
                Record::End if self.remaining.unwrap_or(0) > 0 => return Err(malformed()),
                Record::End => return Ok(Some(Event::End)),
                Record::Abort => return Err(self.error.clone().unwrap_or_else(malformed)),
            }
        }
        Ok(None)
    }

    fn note(&self, log: &Log, error: Option<Error>) {
        let mut report = self.progress.lock();
        if !report.is_recorded {
            report.log.append(log);
            report.error = report.error.take().or(error);
        } else if let Some(listener) = self.path.listener() {
            let output = LateOutput { call: Some(self.id), logs: log.text(), error: error.map(|error| error.message) };
            listener.printed(&self.tenant, self.slot.target(), output);
        }
    }

    async fn cause_of_cut(&mut self) -> Error {
        let (namespace, Target { name, timeout, memory_mb, .. }) = (self.tenant.namespace(), self.slot.target());
        let started = self.progress.lock().started.map_or(self.since, Instant::from_std);
        // Without streaming, the router's timeout begins before the agent's.
        if !self.slot.target().is_streaming() && started.elapsed() >= *timeout {
            return timed_out(*timeout);
        }
        self.path.queue.forget(namespace, name, self.slot.pod());
        pods::cause_of_end(Pods::of(&self.path.cluster, namespace).await_crash(name, pods::NODE_LAG).await, *memory_mb)
    }

    /// What is left of the time in which an agent ends any call.
    fn limit(&self) -> Duration {
        router::longest_answer(self.slot.target()).saturating_sub(self.since.elapsed())
    }
}

impl Drop for Answer {
    /// An answer stays open for as long as its call runs.
    fn drop(&mut self) {
        if let Some((mut busy, listener)) = self.connection.busy.zip(self.path.listener()) {
            busy.to_micros += if self.came_whole { 0 } else { self.since.elapsed().as_micros() as u64 };
            listener.was_busy(&self.tenant, self.slot.target(), Busy::Shared(busy));
        }
    }
}

fn malformed() -> Error {
    failure(MALFORMED, "")
}
