//! Lends workers to calls.
//!
//! A call takes an idle worker of its function or joins that function's queue. New workers start in the background,
//! so a queued call gets whichever comes first: one that another call gives back, or a new one. [`group`] decides
//! when a function needs another worker, and [`ledger`] whether there is room for it.

mod batch;
mod group;
mod lease;
mod ledger;
mod pace;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;

pub use batch::Batch;
pub use ledger::Caps;

use super::factory::{Function, WorkerFactory};
use super::worker::Worker;
use crate::auth::Tenant;
use crate::engine::{Call, Target};
use crate::error::Result;
use crate::model::Language;
use group::{PATIENCE, Turn};
use lease::{Lease, Served};
use ledger::Ledger;

/// A call that wants a worker.
pub struct Wish<'a> {
    pub tenant: &'a Tenant,
    pub target: &'a Target,
    pub revision: &'a str,
    pub language: Language,
    pub call: &'a Call,
    pub since: Instant,
}

pub struct Pool {
    ledger: Mutex<Ledger>,
    factory: WorkerFactory,
    /// Where workers are started: the runtime of a call may end before they have.
    runtime: Handle,
}

impl Pool {
    pub fn new(caps: Caps, factory: WorkerFactory) -> Arc<Self> {
        Arc::new(Self { ledger: Mutex::new(Ledger::new(caps)), factory, runtime: Handle::current() })
    }

    /// Waits for a worker. `None` if the revision is gone.
    pub async fn lease(self: &Arc<Self>, wish: &Wish<'_>) -> Result<Option<Lease>> {
        let Wish { tenant, target, revision, language, .. } = *wish;
        let home = Handle::current().id();
        loop {
            let (function, mut granted) = {
                let mut ledger = self.ledger.lock();
                let group = match ledger.group(tenant.namespace(), revision) {
                    Some(group) => group,
                    None => ledger.add(Function::new(tenant, target, revision, language)),
                };
                if group.retired {
                    return Ok(None);
                }
                if let Some(worker) = group.take_idle(home) {
                    return Ok(Some(Lease::new(self, &group.function, worker, Batch::of_one(Instant::now()))));
                }
                let (function, granted) = (group.function.clone(), group.join(wish, home));
                self.grow(&mut ledger, &function);
                (function, granted)
            };
            loop {
                match tokio::time::timeout(PATIENCE, &mut granted).await {
                    Ok(Ok(Turn::Worker(lease))) => return Ok(Some(lease)),
                    Ok(Ok(Turn::Again)) => break,
                    Ok(Ok(Turn::Failed(error))) => return Err(error),
                    // A queue is dropped when its revision is retired.
                    Ok(Err(_)) => return Ok(None),
                    Err(_) => self.grow(&mut self.ledger.lock(), &function),
                }
            }
        }
    }

    fn grow(self: &Arc<Self>, ledger: &mut Ledger, function: &Arc<Function>) {
        if ledger.reserve(function, Instant::now()) {
            self.runtime.spawn(self.clone().start_worker(function.clone()));
        }
    }

    async fn start_worker(self: Arc<Self>, function: Arc<Function>) {
        let started = self.factory.worker_for(&function).await;
        let mut ledger = self.ledger.lock();
        let group = ledger.group_of(&function);
        group.starting -= 1;
        match started {
            Ok(Some(worker)) => return self.give_back(ledger, &function, Some(worker), Served::Nothing),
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
        served: Served,
    ) {
        // A worker serves at least one call before it gives way, or two functions could trade a place for ever.
        let starved = if served == Served::Nothing { None } else { ledger.starved_by(function) };
        let (group, now) = (ledger.group_of(function), Instant::now());
        let Some(worker) = worker.filter(|worker| worker.is_reusable() && !group.retired && starved.is_none()) else {
            ledger.free(function);
            return starved.iter().chain([function]).for_each(|function| self.grow(&mut ledger, function));
        };
        group.note(served, now);
        let Some((grant, batch)) = group.next_calls(&worker, now) else { return group.rest(worker, now) };
        // If the waiter has just left, the lease is dropped and comes back here.
        drop(ledger);
        let _ = grant.send(Turn::Worker(Lease::new(self, function, worker, batch)));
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

    #[cfg(test)]
    pub fn assume_trivial(&self, namespace: &str, revision: &str) {
        let served = Served::Calls { each: Duration::ZERO };
        self.ledger.lock().group(namespace, revision).expect("it has been called").note(served, Instant::now());
    }

    /// Ends the workers that have had no call for this long.
    pub fn expire(&self, idle: Duration) {
        self.ledger.lock().expire(idle);
    }
}
