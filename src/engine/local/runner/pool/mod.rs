//! Lends workers to calls.
//!
//! A call takes an idle worker of its function or joins that function's queue. New workers start in the background,
//! so a queued call gets whichever comes first: one that another call gives back, or a new one. [`group`] decides
//! when a function needs another worker, and [`ledger`] whether there is room for it.

mod group;
mod ledger;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

pub use ledger::Caps;

use super::supply::{Function, Supply};
use super::worker::Worker;
use crate::auth::Tenant;
use crate::engine::{Call, Run, Target};
use crate::error::Result;
use crate::model::Language;
use group::{PATIENCE, Waiter};
use ledger::Ledger;

pub struct Pool {
    ledger: Mutex<Ledger>,
    supply: Supply,
    /// Where workers are started: the runtime of a call may end before they have.
    runtime: Handle,
}

impl Pool {
    pub fn new(caps: Caps, supply: Supply) -> Arc<Self> {
        Arc::new(Self { ledger: Mutex::new(Ledger::new(caps)), supply, runtime: Handle::current() })
    }

    /// Waits for a worker. `None` if the revision is gone.
    pub async fn lease(
        self: &Arc<Self>,
        tenant: &Tenant,
        target: &Target,
        revision: &str,
        language: Language,
    ) -> Result<Option<Lease>> {
        let home = Handle::current().id();
        let (function, mut granted) = {
            let mut ledger = self.ledger.lock();
            let group = match ledger.group(tenant.namespace(), revision) {
                Some(group) => group,
                None => ledger.add(Function::new(tenant, target, revision, language)),
            };
            if group.retired {
                return Ok(None);
            }
            let function = group.function.clone();
            if let Some(worker) = group.take_idle(home) {
                return Ok(Some(Lease { pool: self.clone(), function, worker: Some(worker), took: None }));
            }
            let (grant, granted) = oneshot::channel();
            group.waiting.push_back(Waiter { grant, home, since: Instant::now() });
            self.grow(&mut ledger, &function);
            (function, granted)
        };
        loop {
            match tokio::time::timeout(PATIENCE, &mut granted).await {
                // A queue is dropped when its revision is retired.
                Ok(grant) => return grant.ok().transpose(),
                Err(_) => self.grow(&mut self.ledger.lock(), &function),
            }
        }
    }

    fn grow(self: &Arc<Self>, ledger: &mut Ledger, function: &Arc<Function>) {
        if ledger.reserve(function, Instant::now()) {
            self.runtime.spawn(self.clone().start_worker(function.clone()));
        }
    }

    async fn start_worker(self: Arc<Self>, function: Arc<Function>) {
        let started = self.supply.worker_for(&function).await;
        let mut ledger = self.ledger.lock();
        let group = ledger.group_of(&function);
        group.starting -= 1;
        match started {
            Ok(Some(worker)) => return self.give_back(ledger, &function, Some(worker), None),
            Ok(None) => ledger.retire(function.tenant.namespace(), &function.revision),
            Err(error) => group.fail_to_start(&error),
        }
        ledger.free(&function);
    }

    fn give_back(
        self: &Arc<Self>,
        mut ledger: MutexGuard<Ledger>,
        function: &Arc<Function>,
        worker: Option<Box<Worker>>,
        took: Option<Duration>,
    ) {
        // A worker serves at least one call before it gives way, or two functions could trade a place for ever.
        let starved = took.and_then(|_| ledger.starved_by(function));
        let (group, now) = (ledger.group_of(function), Instant::now());
        let Some(worker) = worker.filter(|worker| worker.is_reusable() && !group.retired && starved.is_none()) else {
            ledger.free(function);
            return starved.iter().chain([function]).for_each(|function| self.grow(&mut ledger, function));
        };
        group.note_call(took, now);
        let Some(waiter) = group.next_waiter(worker.home(), now) else { return group.rest(worker, now) };
        // If the waiter has just left, the lease is dropped and comes back here.
        drop(ledger);
        let _ = waiter.grant.send(Ok(Lease {
            pool: self.clone(),
            function: function.clone(),
            worker: Some(worker),
            took: None,
        }));
    }

    pub fn retire(&self, namespace: &str, revision: &str) {
        self.ledger.lock().retire(namespace, revision);
    }

    pub fn retire_tenant(&self, namespace: &str) {
        self.ledger.lock().retire_tenant(namespace);
    }

    pub fn usage(&self, namespace: &str) -> (u64, u64) {
        self.ledger.lock().usage(namespace)
    }

    /// Ends the workers that have had no call for this long.
    pub fn expire(&self, idle: Duration) {
        self.ledger.lock().expire(idle);
    }
}

/// A worker, for one call. Dropping it gives the worker back, or ends it if that call did not end well.
pub struct Lease {
    pool: Arc<Pool>,
    function: Arc<Function>,
    worker: Option<Box<Worker>>,
    /// Zero for a cold call, which says nothing of how long the next will take.
    took: Option<Duration>,
}

impl Lease {
    /// As [`Worker::call`].
    pub async fn call(mut self, target: &Target, call: &Call) -> Result<Option<Run>> {
        let start = Instant::now();
        let run = self.worker.as_mut().expect("it is taken on drop").call(target, call).await?;
        self.took = run.as_ref().map(|run| if run.cold { Duration::ZERO } else { start.elapsed() });
        Ok(run)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pool.give_back(self.pool.ledger.lock(), &self.function, self.worker.take(), self.took);
    }
}
