//! The one scheduler: an in-flight count for each worker, and a bounded queue for each tenant.
//!
//! A call takes a permit on one of its function's workers, or waits. New workers start in the background, so a waiting
//! call gets whichever comes first: a permit that another call gives back, or a new worker's. [`pool`] decides when a
//! function needs another worker, and [`state`] whether there is room for it.

mod pool;
mod state;

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;

pub use state::{PoolId, WorkerLimits};

use super::factory::{Function, WorkerFactory};
use crate::engine::{Busy, Listener, QueueLimits, nested::NestedCall};
use crate::error::Error;
use crate::supervisor::{LateOutput, LoadFailure, Observer, Worker};
use pool::{PooledWorker, Waiter};
use state::State;

/// How often the queues are looked at, while calls wait.
const TICK: Duration = Duration::from_millis(10);

/// What a call is told.
pub enum Grant {
    Permit(Permit),
    LoadFailed(LoadFailure),
    /// Nothing ran: the queue's limits say no.
    Refused(Error),
    /// Nothing ran: the revision is gone.
    Stale,
}

/// One call's place on a worker, given back when it is dropped.
pub struct Permit {
    pub worker: Arc<Worker>,
    /// When the call left the queue.
    pub started: Instant,
    /// `None` if its time says nothing of how long calls take.
    timed_from: Option<Instant>,
    /// False for that of a load check.
    is_used: bool,
    scheduler: Arc<Scheduler>,
    pool: PoolId,
}

pub struct Scheduler {
    state: Mutex<Queues>,
    limits: QueueLimits,
    factory: WorkerFactory,
    pub listener: OnceLock<Arc<dyn Listener>>,
    /// Where workers are started and watched: the runtime of a call may end before they do.
    runtime: Handle,
    emptied: Notify,
}

struct Queues {
    state: State,
    /// The pools that may have waiting calls. A task ticks while there are any.
    backlogged: HashSet<PoolId>,
}

/// One decision under the lock, and what must wait until that is released because it may come back here.
struct Update<'a> {
    scheduler: &'a Arc<Scheduler>,
    state: &'a mut State,
    backlogged: &'a mut HashSet<PoolId>,
    now: Instant,
    grants: Vec<(oneshot::Sender<Grant>, Grant)>,
    killed: Vec<PooledWorker>,
}

impl Scheduler {
    pub fn new(workers: WorkerLimits, limits: QueueLimits, factory: WorkerFactory) -> Arc<Self> {
        let state = Mutex::new(Queues { state: State::new(workers), backlogged: HashSet::default() });
        let (listener, runtime, emptied) = (OnceLock::new(), Handle::current(), Notify::new());
        Arc::new(Self { state, limits, factory, listener, runtime, emptied })
    }

    fn update<T>(self: &Arc<Self>, decide: impl FnOnce(&mut Update) -> T) -> T {
        let mut queues = self.state.lock();
        let (Queues { state, backlogged }, now) = (&mut *queues, Instant::now());
        let mut update = Update { scheduler: self, state, backlogged, now, grants: Vec::new(), killed: Vec::new() };
        let result = decide(&mut update);
        let Update { grants, killed, .. } = update;
        if queues.state.processes() == 0 {
            self.emptied.notify_waiters();
        }
        drop(queues);
        drop(killed);
        // If a waiter has just left, its permit is dropped and comes back here.
        grants.into_iter().for_each(|(waiter, grant)| drop(waiter.send(grant)));
        result
    }

    /// Waits for a permit on a worker of this revision. `function` is asked if that has no pool yet.
    pub async fn acquire(
        self: &Arc<Self>,
        namespace: &str,
        revision: &str,
        memory_mb: u32,
        function: impl FnOnce() -> Function,
    ) -> Grant {
        let joined = self.update(|update| {
            // A pool from a load check may have been made before a change of size.
            let found = update.state.find(namespace, revision);
            let id = found.filter(|id| update.state.pool(*id).function.spec.memory_mb == memory_mb);
            let id = id.unwrap_or_else(|| {
                let id = update.state.add(function());
                update.state.bind(id, revision);
                id
            });
            update.join(id)
        });
        granted(joined).await
    }

    /// The same for a function that is no revision yet, in a pool of its own.
    pub async fn acquire_new(self: &Arc<Self>, function: Function) -> (PoolId, Grant) {
        let (id, joined) = self.update(|update| {
            let id = update.state.add(function);
            (id, update.join(id))
        });
        (id, granted(joined).await)
    }

    /// Sends a revision's calls to that pool.
    pub fn bind(&self, id: PoolId, revision: &str) {
        self.state.lock().state.bind(id, revision);
    }

    /// Running calls finish, and waiting ones are told that they are stale; then its workers and files go.
    pub fn retire_pool(self: &Arc<Self>, id: PoolId) {
        self.update(|update| update.retire(id));
    }

    pub fn retire(self: &Arc<Self>, namespace: &str, revision: &str) {
        self.update(|update| update.state.find(namespace, revision).map(|id| update.retire(id)));
    }

    pub fn retire_tenant(self: &Arc<Self>, namespace: &str) {
        self.update(|update| {
            let ids: Vec<_> = update.state.pools_of(namespace).map(|(id, _)| id).collect();
            ids.into_iter().for_each(|id| update.retire(id));
        });
    }

    /// The same, but running calls fail.
    pub fn kill_tenant(self: &Arc<Self>, namespace: &str) {
        self.retire_tenant(namespace);
        let queues = self.state.lock();
        let workers = queues.state.pools_of(namespace).flat_map(|(_, pool)| &pool.workers);
        workers.for_each(|pooled| pooled.worker.kill());
    }

    /// Retires every worker, and waits until their background work and shutdown hooks have ended.
    pub async fn drain(self: &Arc<Self>) {
        loop {
            let emptied = self.emptied.notified();
            let is_empty = self.update(|update| {
                let ids: Vec<_> = update.state.pools.keys().copied().collect();
                ids.into_iter().for_each(|id| update.retire(id));
                update.state.processes() == 0
            });
            if is_empty {
                return;
            }
            emptied.await;
        }
    }

    /// Ends the workers that have had no call for this long, and forgets the pools that are left with nothing.
    pub fn expire(self: &Arc<Self>, idle: Duration) {
        self.update(|update| {
            for id in update.state.pools.keys().copied().collect::<Vec<_>>() {
                update.stop_idle_workers(id, |pooled| pooled.idle_since.elapsed() >= idle);
                let is_unused =
                    |pool: &pool::Pool| pool.size() + pool.waiting.len() == 0 && pool.last_used.elapsed() >= idle;
                if update.state.pools.get(&id).is_some_and(is_unused) {
                    update.retire(id);
                }
            }
        });
    }

    /// A tenant's processes, and the sum of their memory limits in bytes.
    pub fn usage(&self, namespace: &str) -> (usize, u64) {
        self.state.lock().state.usage(namespace)
    }

    /// Whether the room that a nested call of this revision waits for is held by callers that wait too.
    pub fn is_held_by_callers(&self, namespace: &str, revision: &str, call: &NestedCall) -> bool {
        let state = &self.state.lock().state;
        state.find(namespace, revision).is_some_and(|id| state.is_held_by_callers(id, call))
    }

    pub fn keeps_waiting(&self, namespace: &str, function: &str) -> bool {
        let queues = self.state.lock();
        let mut pools = queues.state.pools_of(namespace).map(|(_, pool)| pool);
        pools.any(|pool| !pool.is_retired && pool.function.target.function == function && pool.keeps_waiting())
    }

    async fn start_worker(self: Arc<Self>, id: PoolId, function: Arc<Function>) {
        let started_at = Instant::now();
        let loaded = self.factory.worker_for(&function).await;
        if let Ok(Some(worker)) = &loaded {
            worker.observe(Box::new(WorkerObserver { scheduler: Arc::downgrade(&self), pool: id, function }));
        }
        self.update(|update| update.worker_started(id, loaded, started_at));
    }

    async fn stop_worker(self: Arc<Self>, id: PoolId, pooled: PooledWorker) {
        pooled.worker.stop().await;
        drop(pooled);
        self.update(|update| {
            update.state.pool(id).stopping -= 1;
            update.state.release(id);
        });
    }

    async fn tick_while_calls_wait(self: Arc<Self>) {
        loop {
            sleep(TICK).await;
            if !self.update(|update| update.tick()) {
                return;
            }
        }
    }
}

async fn granted(joined: Result<Grant, oneshot::Receiver<Grant>>) -> Grant {
    match joined {
        Ok(grant) => grant,
        // A queue is dropped when its revision is retired.
        Err(waiting) => waiting.await.unwrap_or(Grant::Stale),
    }
}

impl Update<'_> {
    /// An answer at once, or else a place in the queue.
    fn join(&mut self, id: PoolId) -> Result<Grant, oneshot::Receiver<Grant>> {
        let (pool, home, now) = (self.state.pool(id), Handle::current().id(), self.now);
        pool.last_used = now;
        if pool.is_retired {
            return Ok(Grant::Stale);
        }
        if let Some(index) = pool.free_worker(home) {
            return Ok(Grant::Permit(self.permit(id, index, now, home)));
        }
        if let Some(failure) = pool.loads.recent_failure(now).filter(|_| pool.serving() + pool.starting == 0) {
            return Ok(Grant::LoadFailed(failure.clone()));
        }
        let (grant, granted) = oneshot::channel();
        pool.waiting.push_back(Waiter::new(grant, now, home));
        self.grow(id);
        // Rather than refuse a call, start a worker sooner than its function's pace asks.
        let (limits, is_queued) = (self.scheduler.limits, self.state.pool(id).queued() > 0);
        if is_queued && self.state.queue_length(id) > limits.length && !self.start_worker(id) {
            self.state.pool(id).waiting.pop_back();
            return Ok(Grant::Refused(limits.full()));
        }
        if self.backlogged.insert(id) && self.backlogged.len() == 1 {
            self.scheduler.runtime.spawn(self.scheduler.clone().tick_while_calls_wait());
        }
        Err(granted)
    }

    fn permit(&mut self, id: PoolId, index: usize, since: Instant, home: runtime::Id) -> Permit {
        let pooled = &mut self.state.pool(id).workers[index];
        let started = pooled.take_permit(since, home, self.now);
        // A first call warms the code up.
        let timed_from = Some(self.now).filter(|now| *now == started);
        Permit {
            worker: pooled.worker.clone(),
            started,
            timed_from,
            is_used: true,
            scheduler: self.scheduler.clone(),
            pool: id,
        }
    }

    /// Gives a pool's free permits to its waiting calls.
    fn dispatch(&mut self, id: PoolId) {
        while let Some((waiter, index)) = self.state.pools.get_mut(&id).and_then(|pool| pool.next_call(self.now)) {
            let permit = self.permit(id, index, waiter.since, waiter.home);
            self.grants.push((waiter.grant, Grant::Permit(permit)));
        }
    }

    fn grow(&mut self, id: PoolId) {
        while self.state.pools.get_mut(&id).is_some_and(|pool| pool.wants_worker(self.now)) && self.start_worker(id) {}
    }

    fn start_worker(&mut self, id: PoolId) -> bool {
        let has_room = self.state.reserve(id, self.now, &mut self.killed);
        if has_room {
            self.scheduler.runtime.spawn(self.scheduler.clone().start_worker(id, self.state.pool(id).function.clone()));
        }
        has_room
    }

    fn worker_started(&mut self, id: PoolId, loaded: Result<Option<Worker>, LoadFailure>, started_at: Instant) {
        let pool = self.state.pool(id);
        pool.starting -= 1;
        match loaded {
            Ok(Some(worker)) if worker.is_retired() => {
                let failure = worker.exit_failure();
                self.worker_failed(id, failure);
            }
            Ok(Some(worker)) => {
                pool.add_worker(Arc::new(worker), started_at);
                self.settle(id);
            }
            Ok(None) => {
                self.retire(id);
                self.state.release(id);
            }
            Err(failure) => self.worker_failed(id, failure),
        }
    }

    /// The queue is told only if no other worker will serve it.
    fn worker_failed(&mut self, id: PoolId, failure: LoadFailure) {
        let pool = self.state.pool(id);
        if pool.serving() + pool.starting == 0 {
            self.grants.extend(pool.waiting.drain(..).map(|waiter| (waiter.grant, Grant::LoadFailed(failure.clone()))));
        }
        pool.loads.note_failure(failure, self.now);
        self.state.release(id);
    }

    /// Returns the function, and the time for which it is to pay.
    fn give_back(&mut self, permit: &Permit) -> (Arc<Function>, Duration) {
        let is_starving_another = self.state.is_starving_another(permit.pool);
        let pool = self.state.pool(permit.pool);
        if let Some(since) = permit.timed_from {
            pool.note_call(self.now.saturating_duration_since(since), self.now);
        }
        // One that still has calls gives way only if its function keeps another, and one at a time.
        let may_drain = is_starving_another && pool.serving() == pool.workers.len().max(2);
        let pooled = pool.workers.iter_mut().find(|pooled| Arc::ptr_eq(&pooled.worker, &permit.worker));
        let pooled = pooled.expect("a worker with a call stays in its pool");
        let busy = pooled.return_permit(self.now);
        pooled.is_yielding |= is_starving_another && (pooled.in_flight == 0 || may_drain);
        let function = pool.function.clone();
        self.settle(permit.pool);
        (function, busy)
    }

    /// Ends a pool's workers that will take no more calls, and puts the others to work.
    fn settle(&mut self, id: PoolId) {
        let Some(is_retired) = self.state.pools.get(&id).map(|pool| pool.is_retired) else { return };
        if self.stop_idle_workers(id, |pooled| is_retired || !pooled.is_serving()) {
            self.state.starved().into_iter().chain([id]).for_each(|id| self.grow(id));
        }
        self.dispatch(id);
    }

    /// True if there were any.
    fn stop_idle_workers(&mut self, id: PoolId, is_due: impl Fn(&PooledWorker) -> bool) -> bool {
        let Some(pool) = self.state.pools.get_mut(&id) else { return false };
        let due: Vec<_> = pool.workers.extract_if(.., |pooled| pooled.in_flight == 0 && is_due(pooled)).collect();
        let (found_any, mut killed) = (!due.is_empty(), 0);
        for pooled in due {
            if pool.function.has_shutdown_hooks() && pooled.is_serving() {
                pool.stopping += 1;
                self.scheduler.runtime.spawn(self.scheduler.clone().stop_worker(id, pooled));
            } else {
                killed += 1;
                self.killed.push(pooled);
            }
        }
        (0..killed).for_each(|_| self.state.release(id));
        found_any
    }

    fn retire(&mut self, id: PoolId) {
        let Some(pool) = self.state.pools.get_mut(&id) else { return };
        pool.is_retired = true;
        pool.waiting.clear();
        self.settle(id);
        self.state.remove_if_finished(id);
    }

    /// Refuses the calls that have waited too long, and starts workers for the rest. False if none waits.
    fn tick(&mut self) -> bool {
        let (limits, now) = (self.scheduler.limits, self.now);
        for id in self.state.starved().into_iter().chain(self.backlogged.clone()) {
            self.grow(id);
            let Some(pool) = self.state.pools.get_mut(&id) else { continue };
            pool.waiting.retain(|waiter| !waiter.grant.is_closed());
            let first = pool.awaiting_start();
            while pool
                .waiting
                .get(first)
                .is_some_and(|waiter| now.saturating_duration_since(waiter.since) >= limits.wait)
            {
                self.grants.extend(
                    pool.waiting.remove(first).map(|waiter| (waiter.grant, Grant::Refused(limits.timed_out()))),
                );
            }
        }
        self.backlogged.retain(|id| self.state.pools.get(id).is_some_and(|pool| !pool.waiting.is_empty()));
        !self.backlogged.is_empty()
    }
}

impl Permit {
    pub fn return_unused(mut self) {
        (self.timed_from, self.is_used) = (None, false);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let (function, busy) = self.scheduler.update(|update| update.give_back(self));
        if let Some(listener) = self.scheduler.listener.get().filter(|_| self.is_used) {
            listener.was_busy(&function.tenant, &function.target, Busy::For(busy));
        }
    }
}

struct WorkerObserver {
    scheduler: Weak<Scheduler>,
    pool: PoolId,
    function: Arc<Function>,
}

impl Observer for WorkerObserver {
    fn late_output(&self, output: LateOutput) {
        let scheduler = self.scheduler.upgrade();
        if let Some(listener) = scheduler.as_ref().and_then(|scheduler| scheduler.listener.get()) {
            listener.printed(&self.function.tenant, &self.function.target, output);
        }
    }

    fn retired(&self) {
        self.scheduler.upgrade().inspect(|scheduler| scheduler.update(|update| update.settle(self.pool)));
    }
}
