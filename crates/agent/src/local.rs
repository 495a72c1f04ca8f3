//! Serves a function on its developer's machine, for `fission-console run`. The port stays open while the code is replaced.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use fission_console_model::Route;
use fission_console_supervisor::{Progress, Sessions};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::function::Function;
use crate::launcher::Launcher;
pub use crate::launcher::{LocalProcess, SocketHandler};
use crate::plain::Public;
use crate::reloadable::{Served, State};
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
