//! The pod's port: takes Fission's specialisation, sends each request to its handler, and drains on SIGTERM.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use fission_console_model::Language;
use http_body_util::{BodyExt, Limited};
use hyper::header::HeaderValue;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpSocket, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::{sync::Notify, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::envelope::{AGENT, ENVELOPE, Envelope, STALE};
use crate::function::Function;
use crate::launcher::Launcher;
use crate::request::{self, Answer, Request};
use crate::{plain, relay, tick};

const BACKLOG: u32 = 4096;
/// After SIGTERM it listens until no request has come for this long.
const QUIET: Duration = Duration::from_secs(1);
const MAX_LINGER: Duration = Duration::from_secs(10);
/// Kubernetes allows an object this much in annotations.
const MAX_SPECIALISATION: usize = 512 * 1024;

#[derive(clap::Args)]
pub struct Settings {
    language: Language,
    /// The function's memory limit
    memory_mb: u32,
    #[arg(long, env = "CONSOLE_AGENT_LISTEN", default_value = "0.0.0.0:8888")]
    listen: SocketAddr,
    /// Where Fission's fetcher puts the function's Secrets
    #[arg(long, env = "CONSOLE_AGENT_SECRETS", default_value = "/secrets")]
    secrets: PathBuf,
    /// The provided libraries
    #[arg(long, env = "CONSOLE_AGENT_LIBRARIES", default_value = "/agent/libraries")]
    libraries: PathBuf,
}

/// What Fission's fetcher posts once it has unpacked the code.
#[derive(serde::Deserialize)]
struct Specialisation {
    filepath: String,
    #[serde(rename = "FunctionMetadata")]
    function: Metadata,
}

#[derive(serde::Deserialize)]
struct Metadata {
    namespace: String,
    #[serde(default)]
    annotations: HashMap<String, String>,
}

struct Agent {
    pod: HeaderValue,
    secrets: PathBuf,
    launcher: Arc<Launcher>,
    function: OnceLock<Arc<Function>>,
    tasks: TaskTracker,
    requested: Notify,
    stopping: CancellationToken,
}

pub async fn run(Settings { language, memory_mb, listen, secrets, libraries }: Settings) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let socket = if listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(listen).with_context(|| format!("cannot listen on {listen}"))?;
    let listener = socket.listen(BACKLOG)?;
    let agent = Arc::new(Agent {
        pod: std::env::var("HOSTNAME").unwrap_or_default().try_into()?,
        secrets,
        launcher: Arc::new(Launcher::new(language, memory_mb, libraries).context("cannot write to TMPDIR")?),
        function: OnceLock::new(),
        tasks: TaskTracker::new(),
        requested: Notify::new(),
        stopping: CancellationToken::new(),
    });
    println!("listening on {}", listener.local_addr()?);
    let mut stop = pin!(async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        // Closing now would cut a request that is on its way, and its caller could not know that nothing ran.
        let is_quiet = async { while timeout(QUIET, agent.requested.notified()).await.is_ok() {} };
        timeout(MAX_LINGER, is_quiet).await.ok();
    });
    loop {
        tokio::select! {
            () = &mut stop => break,
            accepted = listener.accept() => match accepted {
                Ok((stream, peer)) => drop(agent.tasks.spawn(agent.clone().serve_connection(stream, peer))),
                Err(error) => {
                    eprintln!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
        }
    }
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

impl Agent {
    async fn serve_connection(self: Arc<Self>, stream: TcpStream, peer: SocketAddr) {
        stream.set_nodelay(true).ok();
        let service = service_fn(|request| {
            let agent = self.clone();
            async move { Ok::<_, Infallible>(agent.answer(request, peer).await) }
        });
        let mut connection =
            pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades());
        if self.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
        }
    }

    async fn answer(&self, request: Request, peer: SocketAddr) -> Answer {
        self.requested.notify_waiters();
        if let Some(envelope) = request.headers().get(ENVELOPE).map(|header| Envelope::decode(header.as_bytes())) {
            let mut answer = match (self.function.get().cloned(), envelope) {
                (_, None) => request::text(400, "the envelope cannot be read"),
                // Its container was started again, and Fission goes on using it.
                (None, _) => request::text(STALE, "this pod has no function"),
                (Some(function), Some(envelope)) => relay::serve(function, envelope, request, &self.tasks).await,
            };
            answer.headers_mut().insert(AGENT, self.pod.clone());
            return answer;
        }
        let Some(function) = self.function.get().cloned() else {
            if request.uri().path() != "/v2/specialize" || !peer.ip().to_canonical().is_loopback() {
                return request::text(503, "this pod has no function");
            }
            return match self.specialise(request).await {
                Ok(()) => request::text(200, ""),
                Err(error) => request::text(500, format!("{error:#}")),
            };
        };
        let trigger = request
            .headers()
            .get(fission_console_supervisor::TIMER_NAME)
            .and_then(|name| name.to_str().ok())
            .map(String::from);
        match (plain::to_call(request, function.language()).await, trigger.zip(function.reporter.clone())) {
            (Err(refusal), _) => refusal,
            (Ok(call), None) => plain::serve(function, call, &self.tasks).await,
            // In a task, since it has its whole timeout even if the timer hangs up.
            (Ok(call), Some((trigger, reporter))) => {
                let ticking = self.tasks.spawn(tick::serve(function, reporter, trigger, call));
                ticking.await.unwrap_or_else(|error| request::text(500, error.to_string()))
            }
        }
    }

    /// Loads no code: a failure to load must be a call's answer, and not a pod that never starts.
    async fn specialise(&self, request: Request) -> Result<()> {
        let body = Limited::new(request.into_body(), MAX_SPECIALISATION).collect().await;
        let Specialisation { filepath, function } =
            serde_json::from_slice(&body.map_err(anyhow::Error::from_boxed)?.to_bytes())?;
        let revision = function.annotations.get("fission-console/revision");
        let revision = revision.context("this Environment runs only the functions that fission-console deployed")?;
        let config = self.secrets.join(function.namespace).join(revision).join("config.json");
        let function = Function::new(self.launcher.clone(), filepath, &config)?;
        self.function.set(function).ok().context("this pod has a function already")
    }
}
