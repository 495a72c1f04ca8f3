//! Passes the requests on a function's socket to the server's report port, over connections that it keeps.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use fission_console_model::error::{Code, Error};
use fission_console_model::is_hop_by_hop;
use fission_console_supervisor::{CALL_HEADER, FunctionConnection, TRACE_HEADERS, WorkerCalls};
use http_body_util::{BodyExt, Either, Empty, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::SendRequest;
use hyper::header::{self, HeaderValue};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::UnixStream;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::report::{ReportTo, SOCKET_PATH};
use crate::request::{self, Answer, Request};

const NO_SERVER: &str = "this function has no server behind it, so it has no state, jobs or other functions: \
    it runs alone, or its server has no --report-url";
/// Shorter than the server keeps an idle connection, so that no request meets its closing.
const MAX_IDLE: Duration = Duration::from_secs(30);
/// A request that waits for a connection gives up when every try has failed for so long.
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// For one try. A lost DNS packet costs 5 s, and the server reads from the cluster twice to check the key.
const TRY_DEADLINE: Duration = Duration::from_secs(20);
const RETRY_AFTER: Duration = Duration::from_millis(100);
/// The server allows an address few connections that have not shown a key.
const CONNECTING_AT_ONCE: usize = 4;

type Sender = SendRequest<Either<Incoming, Empty<Bytes>>>;

pub struct SocketProxy {
    to: Option<ReportTo>,
    /// With the time since which each is idle, the latest last.
    idle: Mutex<Vec<(Connection, Instant)>>,
    connecting: Semaphore,
    /// How many requests have got a connection after waiting for one.
    served: AtomicUsize,
    failed_tries: AtomicUsize,
}

struct Connection {
    sender: Sender,
    host: HeaderValue,
}

impl SocketProxy {
    pub fn new(to: Option<ReportTo>) -> Arc<Self> {
        let connecting = Semaphore::new(CONNECTING_AT_ONCE);
        let (idle, served, failed_tries) = Default::default();
        Arc::new(Self { to, idle, connecting, served, failed_tries })
    }

    pub async fn serve(self: Arc<Self>, FunctionConnection { stream, calls, permit: _permit }: FunctionConnection) {
        let Ok(stream) = UnixStream::from_std(stream) else { return };
        let service = service_fn(|request| {
            let (proxy, calls) = (self.clone(), calls.clone());
            async move { Ok::<_, Infallible>(proxy.forward(request, &calls).await.unwrap_or_else(refusal)) }
        });
        http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok();
    }

    async fn forward(self: Arc<Self>, mut request: Request, calls: &WorkerCalls) -> Result<Answer, Error> {
        let mut connection = match self.connection().await {
            Ok(connection) => connection,
            Err(error) => {
                // A client that is still sending would miss the answer.
                while let Some(Ok(_)) = request.body_mut().frame().await {}
                return Err(error);
            }
        };
        *request.version_mut() = hyper::Version::HTTP_11;
        let headers = request.headers_mut();
        let own: Vec<_> = headers.keys().filter(|name| is_hop_by_hop(name.as_str())).cloned().collect();
        own.iter().chain([&header::EXPECT]).for_each(|name| drop(headers.remove(name)));
        headers.insert(header::HOST, connection.host.clone());
        let named = headers.get(CALL_HEADER).map(HeaderValue::as_bytes);
        for (name, value) in calls.headers_for(named, headers.contains_key(TRACE_HEADERS[0])) {
            headers.insert(name, HeaderValue::from_bytes(value.as_bytes()).map_err(Error::internal)?);
        }
        let response = connection.sender.send_request(request.map(Either::Left)).await.map_err(cut_off)?;
        tokio::spawn(async move {
            if connection.sender.ready().await.is_ok() {
                self.idle.lock().push((connection, Instant::now()));
            }
        });
        Ok(response.map(|body| body.map_err(cut_off).boxed_unsync()))
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle.lock();
        idle.retain(|(connection, since)| since.elapsed() < MAX_IDLE && connection.sender.is_ready());
        Some(idle.pop()?.0)
    }

    /// Nothing has been sent yet, so this is tried again, as while the server restarts.
    async fn connection(&self) -> Result<Connection, Error> {
        if let Some(connection) = self.take_idle() {
            return Ok(connection);
        }
        let to = self.to.as_ref().ok_or_else(|| Error::new(Code::Unreachable, NO_SERVER))?;
        let mut cause = "it does not answer".to_owned();
        let trying = async {
            let _permit = self.connecting.acquire().await;
            loop {
                if let Some(connection) = self.take_idle() {
                    return connection;
                }
                match timeout(TRY_DEADLINE, connect(to)).await {
                    Ok(Ok(connection)) => return connection,
                    Ok(Err(error)) => cause = format!("{error:#}"),
                    Err(_) => {}
                }
                self.failed_tries.fetch_add(1, Relaxed);
                sleep(RETRY_AFTER).await;
            }
        };
        let connected = self.until_all_tries_fail(trying).await;
        connected.ok_or_else(|| Error::new(Code::Unreachable, format!("the server cannot be reached: {cause}")))
    }

    /// The last of a burst may wait long for its turn, though the server answers.
    async fn until_all_tries_fail(&self, trying: impl Future<Output = Connection>) -> Option<Connection> {
        let mut trying = std::pin::pin!(trying);
        loop {
            let (served, failed) = (self.served.load(Relaxed), self.failed_tries.load(Relaxed));
            match timeout(CONNECT_DEADLINE, &mut trying).await {
                Ok(connection) => {
                    self.served.fetch_add(1, Relaxed);
                    return Some(connection);
                }
                Err(_) if self.served.load(Relaxed) == served && self.failed_tries.load(Relaxed) != failed => {
                    return None;
                }
                Err(_) => {}
            }
        }
    }
}

/// The first request shows the function's key, and the server takes all that follow as that function's.
async fn connect(to: &ReportTo) -> anyhow::Result<Connection> {
    let (mut sender, request): (Sender, _) = crate::reporter::connect(to, SOCKET_PATH).await?;
    let request = request.body(Either::Right(Empty::new()))?;
    let host = request.headers().get(header::HOST).context("the URL has no host")?.clone();
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, 4096).collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes();
    ensure!(head.status.is_success(), "it answered {}: {}", head.status, String::from_utf8_lossy(&body));
    sender.ready().await?;
    Ok(Connection { sender, host })
}

fn cut_off(error: hyper::Error) -> Error {
    Error::new(Code::Unreachable, format!("the server's answer broke off, so the request may have been done: {error}"))
}

/// In the form of the API's errors.
fn refusal(error: Error) -> Answer {
    let body = serde_json::json!({"error": error.message, "code": error.code.as_str()});
    let mut answer = request::text(error.code.status(), body.to_string());
    answer.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    answer.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    answer
}
