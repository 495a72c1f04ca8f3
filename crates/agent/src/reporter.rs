//! The agent's way back to the server. Reports go in their order, and wait while the server is down.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use fission_console_supervisor::{LateOutput, Log};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Request, StatusCode, body::Body, header, http::request::Builder};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use url::{Position, Url};
use uuid::Uuid;

use crate::report::{KEY_HEADER, Output, ReportTo, Run, Tick};

const DEADLINE: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Output is gathered for this long, since the server reads a Secret for each request.
const OUTPUT_INTERVAL: Duration = Duration::from_millis(500);
/// In each interval. What other calls print then counts as the worker's.
const MAX_CALLS_WITH_OUTPUT: usize = 32;
/// Beyond this, the oldest reports are dropped.
const MAX_WAITING_BYTES: usize = 4 << 20;

pub struct Reporter {
    to: ReportTo,
    /// The first is the one that is being sent.
    waiting: watch::Sender<VecDeque<Post>>,
    output: Mutex<Vec<Printed>>,
    has_output: Notify,
}

#[derive(Clone, PartialEq)]
struct Post {
    path: &'static str,
    body: Bytes,
}

#[derive(Default)]
struct Printed {
    call: Option<Uuid>,
    log: Log,
    error: Option<String>,
}

impl Post {
    const OUTPUT: &str = "/output";

    fn new(path: &'static str, body: &impl Serialize) -> Self {
        Self { path, body: serde_json::to_vec(body).expect("it is plain data").into() }
    }
}

impl Reporter {
    pub fn start(to: ReportTo) -> Arc<Self> {
        let (waiting, output, has_output) = Default::default();
        let reporter = Arc::new(Self { to, waiting, output, has_output });
        let running = reporter.clone();
        tokio::spawn(async move { tokio::join!(running.deliver(), running.gather_output()) });
        reporter
    }

    /// Whether a tick is to run now. It is if the server does not answer, and the server is then told later.
    pub async fn may_run(&self, trigger: &str, now_ms: f64) -> bool {
        let tick = |started_at_ms| Post::new("/tick", &Tick { trigger: trigger.into(), started_at_ms });
        // The server must first learn of the ticks that ran without it.
        self.await_ticks(2 * RETRY_AFTER).await;
        let answer = self.post(&tick(None)).await;
        answer.map(|answer| answer == "true").unwrap_or_else(|_| {
            self.push(tick(Some(now_ms)));
            true
        })
    }

    pub fn ran(&self, run: &Run) {
        self.push(Post::new("", run));
    }

    pub fn printed(&self, LateOutput { call, logs, error }: LateOutput) {
        let mut output = self.output.lock();
        let find = |output: &[Printed], call| output.iter().position(|printed| printed.call == call);
        let call = call.filter(|_| output.len() < MAX_CALLS_WITH_OUTPUT || find(&output, call).is_some());
        let index = find(&output, call).unwrap_or_else(|| {
            output.push(Printed { call, ..Printed::default() });
            output.len() - 1
        });
        output[index].log.append(&Log::from(&*logs));
        output[index].error = output[index].error.take().or(error);
        self.has_output.notify_one();
    }

    /// Waits for the server to have all. A tick that is never reported would be run again, so that is waited for until
    /// the pod is killed.
    pub async fn flush(&self) {
        self.queue_output();
        timeout(DEADLINE, self.waiting.subscribe().wait_for(VecDeque::is_empty)).await.ok();
        self.await_ticks(Duration::MAX).await;
    }

    async fn await_ticks(&self, limit: Duration) {
        let has_none = |waiting: &VecDeque<Post>| waiting.iter().all(|post| post.path == Post::OUTPUT);
        timeout(limit, self.waiting.subscribe().wait_for(has_none)).await.ok();
    }

    async fn gather_output(&self) {
        loop {
            self.has_output.notified().await;
            sleep(OUTPUT_INTERVAL).await;
            self.queue_output();
        }
    }

    /// In requests that each hold about one full log at most.
    fn queue_output(&self) {
        let (mut batch, mut size) = (Vec::new(), 0);
        for Printed { call, log, error } in std::mem::take(&mut *self.output.lock()) {
            if size + log.size() > Log::LIMIT {
                self.push(Post::new(Post::OUTPUT, &std::mem::take(&mut batch)));
                size = 0;
            }
            size += log.size();
            batch.push(Output { call, logs: log.text(), error });
        }
        if !batch.is_empty() {
            self.push(Post::new(Post::OUTPUT, &batch));
        }
    }

    fn push(&self, post: Post) {
        self.waiting.send_modify(|waiting| {
            waiting.push_back(post);
            while waiting.iter().map(|post| post.body.len()).sum::<usize>() > MAX_WAITING_BYTES {
                let output = waiting.iter().position(|post| post.path == Post::OUTPUT);
                waiting.remove(output.unwrap_or(0));
                eprintln!("a report was dropped: the server has not taken them for too long");
            }
        });
    }

    async fn deliver(&self) {
        let (mut waiting, mut is_failing) = (self.waiting.subscribe(), false);
        while let Ok(post) = waiting.wait_for(|waiting| !waiting.is_empty()).await.map(|waiting| waiting[0].clone()) {
            let sent = self.post(&post).await;
            let was_failing = std::mem::replace(&mut is_failing, sent.is_err());
            match sent {
                Ok(_) => self.waiting.send_modify(|waiting| drop(waiting.pop_front_if(|first| *first == post))),
                Err(_) if was_failing => sleep(RETRY_AFTER).await,
                Err(error) => eprintln!("the server takes no reports, so they wait: {error:#}"),
            }
        }
    }

    /// Fails if it is worth sending again.
    async fn post(&self, post: &Post) -> Result<Bytes> {
        let (status, body) = timeout(DEADLINE, self.exchange(post)).await??;
        anyhow::ensure!(!status.is_server_error(), "{status}");
        if !status.is_success() {
            eprintln!("the server refused a report: {}", String::from_utf8_lossy(&body));
        }
        Ok(body)
    }

    async fn exchange(&self, Post { path, body }: &Post) -> Result<(StatusCode, Bytes)> {
        let (mut sender, request) = connect::<Full<Bytes>>(&self.to, path).await?;
        let (head, body) = sender.send_request(request.body(Full::new(body.clone()))?).await?.into_parts();
        let body = Limited::new(body, 4096).collect().await.map_err(anyhow::Error::from_boxed)?;
        Ok((head.status, body.to_bytes()))
    }
}

/// A new connection to the report port, and the head of a post to `path` with the function's key.
pub async fn connect<B>(to: &ReportTo, path: &str) -> Result<(SendRequest<B>, Builder)>
where
    B: Body<Data = Bytes> + Send + 'static,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    let url = Url::parse(&format!("{}{path}", to.url))?;
    let port = url.port_or_known_default().context("the URL has no port")?;
    let stream = TcpStream::connect(format!("{}:{port}", &url[Position::BeforeHost..Position::AfterHost])).await?;
    stream.set_nodelay(true)?;
    let (sender, connection) = handshake(TokioIo::new(stream)).await?;
    tokio::spawn(async move { connection.await.ok() });
    let host = &url[Position::BeforeHost..Position::AfterPort];
    Ok((sender, Request::post(url.path()).header(header::HOST, host).header(KEY_HEADER, &to.key)))
}
