//! Calls through Fission's router.
//!
//! ```text
//! queue -> attempts -> the router -> answer
//!              `-----> pools, while the quota refuses a pod
//! ```

mod answer;
mod attempts;
mod load_check;
mod queue;

use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use async_trait::async_trait;
use fission_crds::Archive;
use futures_util::FutureExt;

pub use load_check::CheckObjects;
pub use queue::CallQueue;

use super::router::{Request, Router};
use super::{api::Cluster, pools::Pools, registration::Registrations, settings::FissionSettings};
use crate::agent::envelope::Acknowledge;
use crate::auth::Tenant;
use crate::engine::nested::{self, NestedCall, NestedCalls};
use crate::engine::sessions::SessionStores;
use crate::engine::{Body, Busy, Call, Invoker, Listener, Loaded, QueueLimits, Response, Target};
use crate::error::{Code, Error, Result};
use crate::supervisor::LoadFailure;
use crate::translate::{FunctionView, WorkerConfig};
use answer::Answer;
use attempts::{Attempts, Reached};
use queue::PodStart;

/// The parts that a call needs, also in a task that outlives it.
pub struct CallPath {
    pub cluster: Cluster,
    pub settings: Arc<FissionSettings>,
    pub limits: QueueLimits,
    pub registrations: Arc<Registrations>,
    pub router: Arc<Router>,
    pub pools: Arc<Pools>,
    pub queue: Arc<CallQueue>,
    pub sessions: SessionStores,
    pub nested: NestedCalls,
    /// Set once the background work runs.
    pub listener: Arc<OnceLock<Weak<dyn Listener>>>,
}

pub struct Calls {
    pub path: Arc<CallPath>,
    pub checks: CheckObjects,
}

#[async_trait]
impl Invoker for Calls {
    async fn call(&self, tenant: &Tenant, target: &Target, call: &mut Call) -> Result<Option<Response<Body>>> {
        let outcome = self.path.call(tenant, target, call).await;
        if let Err(error) = &outcome {
            // History has a call that Fission could not run, but not one that was told to come back.
            let mut report = call.progress.lock();
            report.started = report.started.or_else(|| Some(Instant::now())).filter(|_| error.code != Code::QueueFull);
        }
        outcome
    }

    /// The router's signature covers the body.
    fn takes_uploads(&self) -> bool {
        false
    }

    /// A plugin runs in Fission's own server.
    fn runs_old_programs(&self) -> bool {
        true
    }

    fn keeps_waiting(&self, tenant: &Tenant, function: &str) -> bool {
        self.path.queue.keeps_waiting(tenant.namespace(), function)
    }

    async fn load(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        archive: &Archive,
        config: &WorkerConfig,
    ) -> Result<Option<Box<dyn Loaded>>> {
        let load = async |target: Target| self.path.load(tenant, &target).await;
        self.checks.with_function(tenant.namespace(), function, archive, config, load).await?;
        // The change that follows ends the function's pods, and Fission's own server then has only ten seconds.
        self.path.queue.await_old_calls(tenant.namespace(), &function.name).await;
        Ok(None)
    }
}

impl CallPath {
    fn listener(&self) -> Option<Arc<dyn Listener>> {
        self.listener.get()?.upgrade()
    }

    async fn call(
        self: &Arc<Self>,
        tenant: &Tenant,
        target: &Target,
        call: &mut Call,
    ) -> Result<Option<Response<Body>>> {
        let namespace = tenant.namespace();
        let start_pod = |is_first| self.start_pod(namespace, target, is_first);
        let nested = self.nested.enter(namespace, &call.callers);
        let lacks_pod = |call: &NestedCall| self.queue.is_pod_held_by_callers(namespace, target, call);
        let lacks_slot = |call: &NestedCall| {
            let is_quota_full = self.pools.exceeded_by(namespace, target).is_some();
            lacks_pod(call) || self.queue.is_slot_held_by_callers(namespace, target, call, is_quota_full)
        };
        let slot = tokio::select! {
            biased;
            slot = self.queue.admit(namespace, target, start_pod) => slot?,
            error = nested::refusal(nested.as_ref(), lacks_slot) => return Err(error),
        };
        let Some(slot) = slot else { return Ok(None) };
        let sessions = self.sessions.of(tenant, target).filter(|_| target.agent.is_some());
        call.sessions = sessions.map(|sessions| sessions.for_call(call)).unwrap_or_default();
        let reached = tokio::select! {
            biased;
            reached = Attempts::new(self, namespace, target).send(Request::Call(call)) => reached,
            error = nested::refusal(nested.as_ref(), lacks_pod) => Err(error),
        };
        // Fission's own server takes one call at a time, and says nothing of how long it took.
        if target.agent.is_none()
            && !matches!(&reached, Ok(Reached::Stale) | Err(Error { code: Code::QueueFull | Code::QuotaExceeded, .. }))
            && let Some((started, listener)) = call.progress.lock().started.zip(self.listener())
        {
            listener.was_busy(tenant, target, Busy::For(started.elapsed()));
        }
        match reached? {
            Reached::Stale => Ok(None),
            Reached::StockServer(response) => Ok(Some(response.map(Body::from))),
            Reached::Agent(connection) => Answer::new(self, tenant, slot, connection, call).read().await.map(Some),
        }
    }

    /// Asks for a load and no call. While the function's pods are full, Fission gives that a new one.
    fn start_pod(self: &Arc<Self>, namespace: &str, target: &Target, is_first: bool) -> Option<PodStart> {
        if !is_first && self.pools.exceeded_by(namespace, target).is_some() {
            return None;
        }
        // The first calls wait for the load themselves, and get its failure. Later ones have other pods meanwhile.
        let acknowledge = if is_first { Acknowledge::AtOnce } else { Acknowledge::Never };
        let (path, namespace, target) = (self.clone(), namespace.to_owned(), target.clone());
        let start = async move {
            Ok(Attempts::new(&path, &namespace, &target).load(acknowledge).await?.map(|connection| connection.pod))
        };
        Some(start.boxed())
    }

    async fn load(self: &Arc<Self>, tenant: &Tenant, target: &Target) -> Result<()> {
        let (namespace, mut call) = (tenant.namespace(), Call::default());
        let deleted = || Error::new(Code::Conflict, "someone deleted the objects of the load check; try again");
        let slot = self.queue.admit(namespace, target, |_| None).await?.ok_or_else(deleted)?;
        let loading = async {
            let connection =
                Attempts::new(self, namespace, target).load(Acknowledge::Never).await?.ok_or_else(deleted)?;
            Answer::new(self, tenant, slot, connection, &mut call).read().await.map(drop)
        };
        loading.await.map_err(|error| LoadFailure { error, log: call.progress.lock().log.clone() }.into_refusal())
    }
}
