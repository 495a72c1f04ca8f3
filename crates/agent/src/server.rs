//! The agent's port: sends each request to its handler, and drains on SIGTERM.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::header::{self, HeaderValue};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::envelope::{AGENT, BUSY, ENVELOPE, Envelope, STALE};
use crate::function::Function;
use crate::plain::{self, Public};
use crate::request::{self, Answer, Request};
use crate::specialiser::Specialiser;
use crate::{relay, reloadable, tick};

const BACKLOG: u32 = 4096;
/// After SIGTERM it listens until no request has come for this long.
const QUIET: Duration = Duration::from_secs(1);
const MAX_LINGER: Duration = Duration::from_secs(10);
/// For a connection's next request to arrive. Load balancers give an idle one up sooner.
const KEEP_ALIVE: Duration = Duration::from_secs(75);

/// Who reaches the port.
pub enum Callers {
    /// Fission's router, and the fetcher that says which function to run.
    FissionsPool(Specialiser),
    Fission,
    /// None may send an envelope, whose answer has the log.
    Anyone(Public),
    /// Likewise, and the function is whichever `run` has loaded last.
    Developer(watch::Receiver<reloadable::State>),
}

pub struct Agent {
    pod: HeaderValue,
    callers: Callers,
    function: OnceLock<Arc<Function>>,
    tasks: TaskTracker,
    requested: Notify,
    stopping: CancellationToken,
}

pub async fn run(listen: SocketAddr, callers: Callers, function: OnceLock<Arc<Function>>) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (listener, agent) = (bind(listen)?, Agent::new(callers, function)?);
    tokio::spawn(fission_console_sandbox::trim_heap_periodically());
    println!("listening on {}", listener.local_addr()?);
    let stop = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        // Closing now would cut a request that is on its way, and its caller could not know that nothing ran.
        let is_quiet = async { while timeout(QUIET, agent.requested.notified()).await.is_ok() {} };
        // Docker kills a container ten seconds after SIGTERM.
        timeout(if matches!(agent.callers, Callers::Anyone(_)) { QUIET } else { MAX_LINGER }, is_quiet).await.ok();
    };
    tokio::select! { () = stop => {}, () = agent.accept(&listener) => {} }
    // The router takes a refused connection to another pod.
    drop(listener);
    agent.stopping.cancel();
    agent.tasks.close();
    agent.tasks.wait().await;
    if let Some(function) = agent.function.get() {
        function.drain().await;
    }
    Ok(())
}

pub fn bind(listen: SocketAddr) -> Result<TcpListener> {
    let socket = if listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(listen).with_context(|| format!("cannot listen on {listen}"))?;
    Ok(socket.listen(BACKLOG)?)
}

impl Agent {
    pub fn new(callers: Callers, function: OnceLock<Arc<Function>>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            pod: std::env::var("HOSTNAME").unwrap_or_default().try_into()?,
            callers,
            function,
            tasks: TaskTracker::new(),
            requested: Notify::new(),
            stopping: CancellationToken::new(),
        }))
    }

    /// Until it is dropped.
    pub async fn accept(self: &Arc<Self>, listener: &TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => drop(self.tasks.spawn(self.clone().serve_connection(stream, peer))),
                Err(error) => {
                    eprintln!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn serve_connection(self: Arc<Self>, stream: TcpStream, peer: SocketAddr) {
        stream.set_nodelay(true).ok();
        let service = service_fn(|request| {
            let agent = self.clone();
            async move { Ok::<_, Infallible>(agent.answer(request, peer).await) }
        });
        let mut http = http1::Builder::new();
        if matches!(self.callers, Callers::Anyone(_) | Callers::Developer(_)) {
            http.timer(TokioTimer::new()).header_read_timeout(KEEP_ALIVE);
        }
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service).with_upgrades());
        if self.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
        }
    }

    async fn answer(&self, request: Request, peer: SocketAddr) -> Answer {
        self.requested.notify_waiters();
        match (&self.callers, self.function.get().cloned()) {
            (Callers::Developer(states), _) => {
                reloadable::serve(states.clone(), request, peer, self.tasks.clone()).await
            }
            (Callers::Anyone(public), Some(function)) => public.serve(function, request, peer, &self.tasks).await,
            (_, function) if request.headers().contains_key(ENVELOPE) => self.open_envelope(function, request).await,
            (_, Some(function)) => self.plain_call(function, request).await,
            (Callers::FissionsPool(specialiser), None)
                if request.uri().path() == "/v2/specialize" && peer.ip().to_canonical().is_loopback() =>
            {
                let set = |function| self.function.set(function).ok().context("this pod has a function already");
                match specialiser.specialise(request).await.and_then(set) {
                    Ok(()) => request::text(200, ""),
                    Err(error) => request::text(500, format!("{error:#}")),
                }
            }
            (_, None) => request::text(503, "this pod has no function"),
        }
    }

    async fn open_envelope(&self, function: Option<Arc<Function>>, request: Request) -> Answer {
        let mut answer = match (function, Envelope::decode(request.headers()[ENVELOPE].as_bytes())) {
            (_, None) => request::text(400, "the envelope cannot be read"),
            // Its container was started again, and Fission goes on using it.
            (None, _) => request::text(STALE, "this pod has no function"),
            (Some(function), Some(envelope)) => {
                let (clock, is_call) = (function.busy.clone(), envelope.call.is_some());
                let before = clock.micros();
                let mut answer = relay::serve(function, envelope, request, &self.tasks).await;
                if let Some(busy) = is_call.then(|| clock.since(before).encode().try_into().ok()).flatten() {
                    answer.headers_mut().insert(BUSY, busy);
                }
                answer
            }
        };
        answer.headers_mut().insert(AGENT, self.pod.clone());
        if answer.status() == STALE {
            // Through a Service, a connection stays with its pod.
            answer.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        answer
    }

    async fn plain_call(&self, function: Arc<Function>, request: Request) -> Answer {
        let trigger = request
            .headers()
            .get(fission_console_supervisor::TIMER_NAME)
            .and_then(|name| name.to_str().ok())
            .map(String::from);
        match (plain::from_fission(request).await, trigger.zip(function.reporter.clone())) {
            (Err(refusal), _) => refusal,
            (Ok(call), None) => plain::serve(function, call, &self.tasks).await,
            // In a task, since it has its whole timeout even if the timer hangs up.
            (Ok(call), Some((trigger, reporter))) => {
                let ticking = self.tasks.spawn(tick::serve(function, reporter, trigger, call));
                ticking.await.unwrap_or_else(|error| request::text(500, error.to_string()))
            }
        }
    }
}
