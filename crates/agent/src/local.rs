//! Serves a function on its developer's machine, for `fission-console run`. The port stays open while the code is replaced.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use fission_console_model::Route;
use fission_console_supervisor::{Progress, Sessions};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::function::Function;
use crate::launcher::Launcher;
pub use crate::launcher::{LocalProcess, SocketHandler};
use crate::plain::Public;
use crate::request::{self, Answer, Request};
use crate::server::{self, Agent, Callers};

/// What a worker is told, so that no timeout ends a call at a breakpoint. Node's timers take at most 24 days.
pub const TIMEOUT: Duration = Duration::from_secs(7 * 86_400);
const MAX_BODY: u64 = 32 << 20;

pub struct LocalFunction {
    pub process: LocalProcess,
    pub root: String,
    /// The worker's configuration, with [`TIMEOUT`].
    pub config: String,
    /// Its own timeout, which is only pointed out.
    pub timeout: Duration,
    pub route: Option<Route>,
}

pub struct LocalServer {
    address: SocketAddr,
    state: watch::Sender<State>,
    /// PHP's, which outlast a reload.
    sessions: Sessions,
    _accepting: AbortOnDropHandle<()>,
}

#[derive(Clone)]
pub(crate) enum State {
    /// Calls wait.
    Reloading,
    Broken,
    Serving(Arc<Served>),
}

pub(crate) struct Served {
    function: Arc<Function>,
    launcher: Arc<Launcher>,
    public: Public,
    timeout: Duration,
    unloaded: CancellationToken,
}

impl LocalServer {
    pub fn bind(address: SocketAddr) -> Result<Self> {
        let listener = server::bind(address)?;
        let (address, (state, states)) = (listener.local_addr()?, watch::channel(State::Reloading));
        let agent = Agent::new(Callers::Developer(states), Default::default())?;
        let accepting = AbortOnDropHandle::new(tokio::spawn(async move { agent.accept(&listener).await }));
        Ok(Self { address, state, sessions: Sessions::default(), _accepting: accepting })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns once the code has loaded. After a failure, each call tries again. The earlier code must be unloaded.
    pub async fn load(&self, LocalFunction { process, root, config, timeout, route }: LocalFunction) -> Result<()> {
        let launcher = Arc::new(Launcher::local(process)?);
        let function = Function::new(launcher.clone(), root, config, Some(self.sessions.clone()))?;
        let public = Public { max_body: MAX_BODY, is_behind_proxy: false, route };
        let served = Served { function: function.clone(), launcher, public, timeout, unloaded: Default::default() };
        self.state.send_replace(State::Serving(Arc::new(served)));
        let loaded = function.load(&Progress::default()).await;
        loaded.map(drop).map_err(|error| anyhow!("{}", [&error.message, error.log()].join("\n").trim_end()))
    }

    /// Fails the calls that would wait for code, where there is none to load.
    pub fn refuse_calls(&self) {
        if matches!(*self.state.borrow(), State::Reloading) {
            self.state.send_replace(State::Broken);
        }
    }

    /// Returns once its processes have ended. Running calls are not waited for, since one may sit at a breakpoint.
    pub async fn unload(&self) {
        let State::Serving(served) = self.state.send_replace(State::Reloading) else { return };
        if served.function.is_idle() {
            served.function.drain().await;
        }
        served.unloaded.cancel();
        served.launcher.close().await;
    }
}

pub(crate) async fn serve(
    mut states: watch::Receiver<State>,
    request: Request,
    peer: SocketAddr,
    tasks: TaskTracker,
) -> Answer {
    let state = states.wait_for(|state| !matches!(state, State::Reloading)).await.map(|state| state.clone());
    let Ok(State::Serving(served)) = state else {
        return request::text(500, "the function does not load; its terminal has the cause");
    };
    // In a task, so that a call stays at its breakpoint when its caller gives up.
    let call = tokio::spawn(async move {
        let (started, asked) = (Instant::now(), format!("{} {}", request.method(), request.uri().path()));
        let Served { function, public, timeout, unloaded, .. } = &*served;
        let answer = tokio::select! {
            biased;
            () = unloaded.cancelled() => request::text(503, "the function was stopped or reloaded during this call"),
            answer = public.serve(function.clone(), request, peer, &tasks) => answer,
        };
        let mut line = format!("{asked}  {}  {} ms", answer.status().as_u16(), started.elapsed().as_millis());
        if started.elapsed() > *timeout {
            line += &format!("; once deployed, it would time out after {} s", timeout.as_secs());
        }
        writeln!(io::stderr(), "{line}").ok();
        answer
    });
    call.await.unwrap_or_else(|error| request::text(500, error.to_string()))
}
