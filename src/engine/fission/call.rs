//! A call through Fission: sent again while nothing can have run, with the cleanup of a pod that it left unusable.

use std::{pin::pin, sync::Arc, time::Duration};

use async_trait::async_trait;
use fission_crds::Function;
use tokio::time::{Instant, sleep};

use super::api::{self, Cluster};
use super::queue::CallQueue;
use super::router::{COLD_START, Reply, Router};
use super::{lifecycle, pods::Pods, quota::Quota, registration::Registrations, retry, settings::FissionSettings};
use crate::auth::Tenant;
use crate::engine::frame::{Answer, Outcome, Run, failed};
use crate::engine::{Body, Call, Invoker, Response, Target};
use crate::error::{Code, Detail, Error, Result, quoted};
use crate::model::HandlerStyle;
use crate::supervisor::{Log, failure, timed_out};
use crate::translate::PodSettings;
use crate::translate::annotations::REVISION;

/// How often a call that has no answer yet looks whether its pod can start.
const QUOTA_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long a node may take to report that a container has ended.
const NODE_LAG: Duration = Duration::from_secs(4);
/// How long loading a function into a pooled pod may take.
const QUICK_START: Duration = Duration::from_secs(1);
/// Each try at loading a function uses up a pod.
const LOAD_TRIES: u32 = 3;

enum Next {
    Done(Run),
    /// Send it again; this is the error when there is no time left for that.
    Retry(Error),
}

impl From<Outcome> for Next {
    fn from(outcome: Outcome) -> Self {
        Self::Done(Run { outcome, logs: Log::default(), cold: false })
    }
}

/// The state of one call across its attempts.
struct Attempts<'a> {
    calls: &'a Calls,
    namespace: &'a str,
    target: &'a Target,
    started: Instant,
    last_sent: Instant,
    failed_loads: u32,
    pod_timeouts: u32,
    stale_pods: Vec<String>,
}

pub struct Calls {
    pub cluster: Cluster,
    pub settings: Arc<FissionSettings>,
    pub pod_settings: Arc<PodSettings>,
    pub quota: Arc<Quota>,
    pub registrations: Arc<Registrations>,
    pub router: Arc<Router>,
    pub queue: CallQueue,
}

#[async_trait]
impl Invoker for Calls {
    fn check_style(&self, style: HandlerStyle) -> Result<()> {
        if style.is_app() {
            return Err(Error::invalid(
                "this code is to run with handler_style app, which the Fission engine does not have yet: its pods call \
                 only handlers. Deploy a handler, or use the local engine",
            ));
        }
        Ok(())
    }

    async fn call(&self, tenant: &Tenant, target: &Target, call: &mut Call) -> Result<Option<Response<Body>>> {
        let _permits = self.queue.admit(tenant.namespace(), &target.name).await?;
        call.progress.lock().started = Some(Instant::now().into_std());
        let Run { outcome, logs, cold } = self.run(tenant, target, call).await?;
        let mut report = call.progress.lock();
        (report.log, report.cold) = (logs, cold);
        match outcome {
            Outcome::Answered(response) => Ok(Some(response.map(Body::from))),
            Outcome::Failed(why) => Err(failure(&why.message, &why.trace)),
            Outcome::TimedOut => Err(timed_out(target.timeout)),
            Outcome::Stale => Ok(None),
        }
    }
}

impl Calls {
    async fn run(&self, tenant: &Tenant, target: &Target, call: &Call) -> Result<Run> {
        let (namespace, started) = (tenant.namespace(), Instant::now());
        let mut attempts = Attempts {
            calls: self,
            namespace,
            target,
            started,
            last_sent: started,
            failed_loads: 0,
            pod_timeouts: 0,
            stale_pods: Vec::new(),
        };
        let mut backoff = retry::backoff(COLD_START);
        let mut blocked_by_quota = pin!(self.blocked_by_quota(namespace, target));
        loop {
            let reply = tokio::select! {
                biased;
                reply = self.router.call(namespace, target, call) => reply?,
                error = &mut blocked_by_quota => return Err(error),
            };
            let next = match reply {
                Reply::Answer(answer) if !answer.stale && !answer.fatal => Next::Done(answer.into_run()),
                // Boxed, so that the future of a call that goes well stays small.
                other => Box::pin(attempts.handle_failure(other)).await?,
            };
            match next {
                Next::Done(run) => {
                    if run.cold {
                        self.registrations.forget_unserved(namespace);
                    }
                    return Ok(run);
                }
                Next::Retry(_) if retry::wait(&mut backoff).await => attempts.last_sent = Instant::now(),
                Next::Retry(error) => return Err(error),
            }
        }
    }

    /// Ends only if the call waits for a pod that would exceed the quota: Fission would just go on waiting.
    async fn blocked_by_quota(&self, namespace: &str, target: &Target) -> Error {
        let mut was_blocked = false;
        loop {
            sleep(QUOTA_CHECK_INTERVAL).await;
            let mut exceeded = self.quota.exceeded_by(namespace, self.pod_settings.resources(target.memory_mb).into());
            if exceeded.is_some() && !Box::pin(self.is_blocked(namespace, target)).await.unwrap_or(false) {
                exceeded = None;
            }
            match exceeded {
                // Twice in a row, since the count lags behind pods that have just gone.
                Some(resource) if was_blocked => return self.quota.limits.exceeded(resource),
                _ => was_blocked = exceeded.is_some(),
            }
        }
    }

    async fn is_blocked(&self, namespace: &str, target: &Target) -> Result<bool> {
        let Some(function) = self.current(namespace, target).await? else { return Ok(false) };
        let pods = Pods::of(&self.cluster, namespace);
        Ok(!pods.can_serve(&function).await? && !pods.free_quota().await?)
    }

    /// The Function, if it is still as the target says.
    async fn current(&self, namespace: &str, target: &Target) -> Result<Option<Function>> {
        let found = self.cluster.of::<Function>(namespace).get::<Function>(&target.name).await?;
        let revision = target.revision.as_deref();
        Ok(found.filter(|found| lifecycle::is_visible(&found.metadata) && REVISION.get(&found.metadata) == revision))
    }
}

impl Attempts<'_> {
    async fn bad_pod(&mut self, answer: Answer) -> Result<Next> {
        let pods = Pods::of(&self.calls.cluster, self.namespace);
        if !answer.stale {
            pods.discard(&self.target.name, answer.pod.as_deref()).await;
            return Ok(Next::Done(answer.into_run()));
        }
        if self.current().await?.is_none() {
            return Ok(Outcome::Stale.into());
        }
        // Once is no proof: a new PHP pod says so when it needs a large call sent again.
        if let Some(pod) = answer.pod {
            if self.stale_pods.contains(&pod) {
                pods.drain(&self.target.name, &pod).await?;
            } else {
                self.stale_pods.push(pod);
            }
        }
        Ok(Next::Retry(unavailable("Fission still runs an older version of the function")))
    }

    async fn handle_failure(&mut self, reply: Reply) -> Result<Next> {
        let (pods, name) = (Pods::of(&self.calls.cluster, self.namespace), &self.target.name);
        Ok(match reply {
            Reply::Plain(response) if self.target.revision.is_none() => Outcome::Answered(response).into(),
            Reply::Answer(answer) => self.bad_pod(answer).await?,
            Reply::Unreadable(error) => Outcome::from(error).into(),
            Reply::TimedOut => {
                pods.discard(name, None).await;
                Outcome::TimedOut.into()
            }
            Reply::Broken => self.broken().await.into(),
            Reply::Busy => {
                let error = Error::new(Code::QueueFull, "all of the function's pods are busy");
                Next::Retry(error.with(Detail::RetryAfter(1)))
            }
            Reply::NoRoute(response) => self.no_route(response).await?,
            Reply::NoPod => self.no_pod().await?,
            // A container that crashed is started again without its function, and Fission goes on using it.
            Reply::Plain(_) if pods.discard_crashed(name).await?.is_some() => {
                Next::Retry(unavailable("the function's pods keep crashing"))
            }
            Reply::Plain(response) => {
                pods.discard(name, None).await;
                let text = quoted(String::from_utf8_lossy(&response.body).trim());
                failed(format!("the function's runtime answered {} in its place: {text}", response.status)).into()
            }
        })
    }

    /// Only the clock and the node can tell a timeout from a crash.
    async fn broken(&self) -> Outcome {
        let (pods, Target { name, timeout, memory_mb, .. }) =
            (Pods::of(&self.calls.cluster, self.namespace), self.target);
        let overtime = self.last_sent.elapsed().checked_sub(*timeout);
        // Well past the timeout there was a wait for a pod too, which leaves open how long the handler ran.
        let wait = if overtime.is_some_and(|overtime| overtime < QUICK_START) { Duration::ZERO } else { NODE_LAG };
        match pods.await_crash(name, wait).await {
            Some(termination) if termination.reason.as_deref() == Some("OOMKilled") => {
                failed(format!("the function ran out of memory: its limit is {memory_mb} MB"))
            }
            Some(termination) => failed(format!("the function's process exited with status {}", termination.exit_code)),
            None if overtime.is_some() => {
                pods.discard(name, None).await;
                Outcome::TimedOut
            }
            // Its pod may have been drained, so the others are left alone. A crash reported late is found by the next call.
            None => failed("the function's process exited, or its pod was stopped, before it answered"),
        }
    }

    async fn no_route(&self, response: Response) -> Result<Next> {
        let Some(function) = self.current().await? else { return Ok(Outcome::Stale.into()) };
        let limit = self.calls.settings.cluster_timeout;
        if self.target.revision.is_none() && api::age(&function.metadata) > limit {
            return Ok(Outcome::Answered(response).into());
        }
        self.calls.registrations.wait_until_served(self.namespace).await?;
        if self.started.elapsed() >= limit {
            return Err(self.calls.registrations.not_served(self.namespace));
        }
        Ok(Next::Retry(unavailable("Fission's router does not know the function")))
    }

    async fn no_pod(&mut self) -> Result<Next> {
        // Fission waits for a pod no longer than the function's timeout, however slowly pods start.
        let has_timed_out = self.last_sent.elapsed() >= self.target.timeout;
        if self.current().await?.is_none() {
            return Ok(Outcome::Stale.into());
        }
        let error = unavailable("Fission could not start a pod for the function");
        if Pods::of(&self.calls.cluster, self.namespace).discard_crashed(&self.target.name).await?.is_some() {
            return Ok(Next::Retry(error));
        }
        if has_timed_out {
            // It also deletes a pod that it has begun to load. Tries that come too soon would use up each new one.
            sleep(Duration::from_millis(500 << self.pod_timeouts.min(5))).await;
            self.pod_timeouts += 1;
            return Ok(Next::Retry(error));
        }
        // An adapter always loads, and reports the code's errors itself.
        if self.target.revision.is_none() {
            return Ok(failed("Fission could not load the function; its pod's log has the cause").into());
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
        self.calls.current(self.namespace, self.target).await
    }
}

fn unavailable(what: &str) -> Error {
    Error::new(Code::Unreachable, format!("{what}; try again shortly"))
}
