//! Calls to a function whose code is replaced while the port stays open.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::function::Function;
use crate::launcher::Launcher;
use crate::plain::Public;
use crate::request::{self, Answer, Request};

#[derive(Clone)]
pub enum State {
    /// Calls wait.
    Reloading,
    Broken,
    Serving(Arc<Served>),
}

pub struct Served {
    pub function: Arc<Function>,
    pub launcher: Arc<Launcher>,
    pub public: Public,
    pub timeout: Duration,
    pub unloaded: CancellationToken,
}

pub async fn serve(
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
