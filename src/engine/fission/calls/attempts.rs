//! One request to a function, sent again while nothing can have run, with the cleanup of a pod that it left unusable.

use std::{pin::pin, time::Duration};

use fission_crds::Function;
use tokio::time::{Instant, sleep};

use super::CallPath;
use crate::agent::envelope::Acknowledge;
use crate::engine::fission::pods::{self, Pods};
use crate::engine::fission::pools::{PodUse, Room};
use crate::engine::fission::router::{AgentConnection, COLD_START, Reply, Request};
use crate::engine::fission::{api, lifecycle, retry};
use crate::engine::{Placement, Response, Target};
use crate::error::{Code, Error, Result, quoted};
use crate::supervisor::{failure, timed_out};
use crate::translate::annotations::REVISION;

/// How often a request that has no answer yet looks whether its pod can start.
const POD_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long loading a function into a pooled pod may take.
const QUICK_START: Duration = Duration::from_secs(1);
/// Each try at loading a function uses up a pod.
const LOAD_TRIES: u32 = 3;
const NO_POD: &str = "Fission could not start a pod for the function";

pub enum Reached {
    Agent(AgentConnection),
    StockServer(Response),
    /// The function is no longer as the target says, and nothing ran.
    Stale,
}

enum Next {
    Done(Reached),
    /// Send it again; this is the error when there is no time left for that.
    Retry(Error),
}

pub struct Attempts<'a> {
    path: &'a CallPath,
    namespace: &'a str,
    target: &'a Target,
    started: Instant,
    last_sent: Instant,
    failed_loads: u32,
    pod_timeouts: u32,
}

impl<'a> Attempts<'a> {
    pub fn new(path: &'a CallPath, namespace: &'a str, target: &'a Target) -> Self {
        let started = Instant::now();
        Self { path, namespace, target, started, last_sent: started, failed_loads: 0, pod_timeouts: 0 }
    }

    /// Has an agent load the code. `None` if the function is no longer as the target says.
    pub async fn load(self, acknowledge: Acknowledge) -> Result<Option<AgentConnection>> {
        let Reached::Agent(connection) = self.send(Request::Load(acknowledge)).await? else { return Ok(None) };
        Ok(Some(connection))
    }

    pub async fn send(mut self, request: Request<'_>) -> Result<Reached> {
        let Self { path, namespace, target, .. } = self;
        let mut backoff = retry::backoff(COLD_START);
        let mut no_pod_can_start = pin!(no_pod_can_start(path, namespace, target));
        loop {
            if let Request::Call(call) = request {
                call.progress.lock().started = Some(self.last_sent.into_std());
            }
            let reply = tokio::select! {
                biased;
                reply = path.router.send(namespace, target, request) => reply?,
                error = &mut no_pod_can_start => return Err(error),
            };
            let next = match reply {
                Reply::Agent(connection) => return Ok(Reached::Agent(connection)),
                // Boxed, so that the future of a call that goes well stays small.
                other => Box::pin(self.next(other)).await?,
            };
            match next {
                Next::Done(reached) => return Ok(reached),
                Next::Retry(_) if retry::wait(&mut backoff).await => self.last_sent = Instant::now(),
                Next::Retry(error) => return Err(error),
            }
        }
    }

    async fn next(&mut self, reply: Reply) -> Result<Next> {
        let Target { name, agent, timeout, .. } = self.target;
        match reply {
            Reply::Agent(connection) => Ok(Next::Done(Reached::Agent(connection))),
            Reply::Plain(response) if agent.is_none() => Ok(Next::Done(Reached::StockServer(response))),
            Reply::Plain(Response { status, body, .. }) => {
                let text = quoted(String::from_utf8_lossy(&body).trim());
                Err(failure(&format!("the function's runtime answered {status} in its place: {text}"), ""))
            }
            Reply::Stale(_) if self.current().await?.is_none() => Ok(Next::Done(Reached::Stale)),
            Reply::Stale(pod) => {
                self.path.queue.forget(self.namespace, name, &pod);
                // A Deployment replaces its own pods.
                if !self.target.runs_image() {
                    self.pods().drain(name, &pod).await?;
                }
                Ok(Next::Retry(unavailable("Fission still runs an older version of the function")))
            }
            // The router's limit is then on silence, and an agent answers well within it.
            Reply::TimedOut if self.target.is_streaming() => Err(unavailable(NO_POD)),
            Reply::TimedOut => {
                self.stop_stock_server().await;
                Err(timed_out(*timeout))
            }
            Reply::Broken if self.never_had_pod().await? => self.no_pod().await,
            Reply::Broken => Err(self.broken().await),
            Reply::Busy if self.started.elapsed() >= self.path.limits.wait => Err(self.path.limits.timed_out()),
            Reply::Busy => Ok(Next::Retry(self.path.limits.timed_out())),
            Reply::NoRoute(response) => self.no_route(response).await,
            Reply::NoPod => self.no_pod().await,
        }
    }

    /// Only the agent stops a handler at its timeout.
    async fn stop_stock_server(&self) {
        if self.target.agent.is_none() {
            self.pods().discard(&self.target.name).await;
        }
    }

    /// How long ago the function's timeout passed, if it is the router that enforces it.
    fn overtime(&self) -> Option<Duration> {
        self.last_sent.elapsed().checked_sub(self.target.timeout).filter(|_| !self.target.is_streaming())
    }

    /// v1.22 waits for a pod as long as for an answer, and gives up on both with the same words. An agent's pod outlasts
    /// its call, so a function that has none has not run.
    async fn never_had_pod(&self) -> Result<bool> {
        let is_on_time = self.overtime().is_some_and(|overtime| overtime < QUICK_START);
        Ok(is_on_time && self.target.agent.is_some() && !self.pods().has_any(&self.target.name).await?)
    }

    /// Only the clock and the node can tell a timeout from a crash.
    async fn broken(&self) -> Error {
        let overtime = self.overtime();
        // Well past the timeout there was a wait for a pod too, which leaves open how long the handler ran.
        let is_on_time = overtime.is_some_and(|overtime| overtime < QUICK_START);
        let wait = if is_on_time { Duration::ZERO } else { pods::NODE_LAG };
        match self.pods().await_crash(&self.target.name, wait).await {
            None if overtime.is_some() => {
                self.stop_stock_server().await;
                timed_out(self.target.timeout)
            }
            termination => pods::cause_of_end(termination, self.target.memory_mb),
        }
    }

    async fn no_route(&self, response: Response) -> Result<Next> {
        let Some(function) = self.current().await? else { return Ok(Next::Done(Reached::Stale)) };
        let limit = self.path.settings.cluster_timeout;
        if self.target.agent.is_none() && api::age(&function.metadata) > limit {
            return Ok(Next::Done(Reached::StockServer(response)));
        }
        self.path.registrations.wait_until_served(self.namespace).await?;
        if self.started.elapsed() >= limit {
            return Err(self.path.registrations.not_served(self.namespace));
        }
        Ok(Next::Retry(unavailable("Fission's router does not know the function")))
    }

    async fn no_pod(&mut self) -> Result<Next> {
        // Without streaming, Fission waits for a pod no longer than the function's timeout, however slowly pods start.
        let has_timed_out = self.last_sent.elapsed() >= self.target.timeout;
        if self.current().await?.is_none() {
            return Ok(Next::Done(Reached::Stale));
        }
        let error = unavailable(NO_POD);
        if self.pods().discard_crashed(&self.target.name).await?.is_some() {
            return Ok(Next::Retry(error));
        }
        if has_timed_out {
            // It also deletes a pod that it has begun to load. Tries that come too soon would use up each new one.
            sleep(Duration::from_millis(500 << self.pod_timeouts.min(5))).await;
            self.pod_timeouts += 1;
            return Ok(Next::Retry(error));
        }
        // Our own pods always load, and report the code's errors themselves.
        if self.target.revision.is_none() {
            return Err(failure("Fission could not load the function; its pod's log has the cause", ""));
        }
        // The router or the executor may still have had the function as it was a moment ago.
        self.failed_loads += 1;
        if self.failed_loads == LOAD_TRIES {
            return Err(error);
        }
        sleep(Duration::from_millis(250) * self.failed_loads).await;
        Ok(Next::Retry(error))
    }

    async fn current(&self) -> Result<Option<Function>> {
        current(self.path, self.namespace, self.target).await
    }

    fn pods(&self) -> Pods {
        Pods::of(&self.path.cluster, self.namespace)
    }
}

/// The Function, if it is still as the target says.
async fn current(path: &CallPath, namespace: &str, target: &Target) -> Result<Option<Function>> {
    let found = path.cluster.of::<Function>(namespace).get::<Function>(&target.name).await?;
    let revision = target.revision.as_deref();
    Ok(found.filter(|found| lifecycle::is_live(&found.metadata) && REVISION.get(&found.metadata) == revision))
}

/// Makes room for the pod that a request waits for. Ends only if that cannot start: Fission would just go on waiting.
async fn no_pod_can_start(path: &CallPath, namespace: &str, target: &Target) -> Error {
    let (since, mut was_blocked, mut was_busy) = (Instant::now(), false, false);
    loop {
        let placement = target.agent.as_ref().map(|agent| &agent.placement);
        if let Some(Placement::Pool(environment)) = placement
            && path.pools.is_parked(namespace, environment)
        {
            Box::pin(path.pools.resume(namespace, environment)).await.ok();
        }
        sleep(POD_CHECK_INTERVAL).await;
        if let Some(Placement::Image(image)) = placement
            && let Ok(Some(cause)) =
                Box::pin(Pods::of(&path.cluster, namespace).pull_failure(&target.name, image)).await
        {
            return failure(&format!("its image cannot be pulled: {cause}"), "");
        }
        let Some(exceeded) = path.pools.exceeded_by(namespace, target) else {
            (was_blocked, was_busy) = (false, false);
            continue;
        };
        let room = Box::pin(make_room(path, namespace, target)).await;
        let is_busy = matches!(room, Ok(Room::Busy));
        if std::mem::replace(&mut was_busy, is_busy) && is_busy {
            path.queue.note_no_room(namespace, target);
        }
        let is_blocked = match room {
            Ok(Room::None) => true,
            Ok(Room::Busy) => since.elapsed() >= path.limits.wait,
            Ok(Room::Coming) | Err(_) => false,
        };
        // Twice in a row, since the count lags behind pods that have just gone.
        if std::mem::replace(&mut was_blocked, is_blocked) && is_blocked {
            return exceeded;
        }
    }
}

async fn make_room(path: &CallPath, namespace: &str, target: &Target) -> Result<Room> {
    let Some(function) = current(path, namespace, target).await? else { return Ok(Room::Coming) };
    if path.pools.delete_left_behind(namespace).await? {
        return Ok(Room::Coming);
    }
    let (own, has_spare) = Pods::of(&path.cluster, namespace).available_to(&function).await?;
    // An agent that streams would have answered by now. Any other pod may be running the call.
    let may_have_it = |pod: &String| !target.is_streaming() || !path.queue.knows(namespace, &target.name, pod);
    if has_spare || own.iter().any(may_have_it) {
        return Ok(Room::Coming);
    }
    let room = path.pools.make_room(namespace, &function.spec.environment.name).await?;
    // A call may be reaching one of them just now, so it must not be refused.
    Ok(if own.is_empty() { room } else { Room::Coming })
}

fn unavailable(what: &str) -> Error {
    Error::new(Code::Unreachable, format!("{what}; try again shortly"))
}
