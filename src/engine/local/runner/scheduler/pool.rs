//! One revision's workers and the calls that wait for them, and when it needs another worker.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use tokio::runtime;
use tokio::sync::oneshot;

use super::Grant;
use crate::engine::local::runner::{factory::Function, process::WorkerCount};
use crate::engine::{LONG_WAIT, WAITS_FOR_ADVICE};
use crate::metrics::METRICS;
use crate::supervisor::{LoadBackoff, Worker};

/// A call that has waited this long is worth a new worker, if more workers can help.
pub const SCALE_UP_DELAY: Duration = Duration::from_millis(20);
/// Calls that take longer are mostly waiting, so more workers help however many cores there are.
const SLOW_CALL: Duration = Duration::from_millis(5);
/// Calls that take less wait for nothing.
const QUICK_CALL: Duration = Duration::from_millis(1);
/// So many slow calls in a row for each worker are the function's own pace. A busy moment slows one call of each.
const SLOW_STREAK: usize = 8;
/// For this long, the first in the queue may be passed by a call on the thread that has just freed a worker.
const MAX_OVERTAKING: Duration = Duration::from_millis(5);
static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

pub struct Pool {
    pub function: Arc<Function>,
    pub workers: Vec<PooledWorker>,
    pub starting: usize,
    /// Those that are running their shutdown hooks.
    pub stopping: usize,
    pub waiting: VecDeque<Waiter>,
    pub last_used: Instant,
    pub is_retired: bool,
    /// A moving average of how long calls hold their permit.
    typical_call: Duration,
    slow_streak: usize,
    /// When a call last ended, or its first worker was ready.
    last_progress: Instant,
    long_waits: u32,
    pub loads: LoadBackoff,
}

pub struct PooledWorker {
    pub worker: Arc<Worker>,
    pub in_flight: u32,
    pub idle_since: Instant,
    /// It takes no new calls, so that another function can have its place.
    pub is_yielding: bool,
    started_at: Instant,
    /// While it has calls: the end of the busy time that has been counted.
    counted_until: Instant,
    /// The thread of its last call, which listens to its connection.
    home: Option<runtime::Id>,
    _count: WorkerCount,
}

pub struct Waiter {
    pub grant: oneshot::Sender<Grant>,
    pub since: Instant,
    pub home: runtime::Id,
    _queued: Queued,
}

impl PooledWorker {
    pub fn is_serving(&self) -> bool {
        !self.is_yielding && !self.worker.is_retired()
    }

    /// When a call that arrived at `since` counts as having started: a cold start is part of its duration.
    pub fn take_permit(&mut self, since: Instant, home: runtime::Id, now: Instant) -> Instant {
        let started = if self.home.replace(home).is_none() { since.max(self.started_at) } else { now };
        if self.in_flight == 0 {
            self.counted_until = started;
        }
        self.in_flight += 1;
        started
    }

    /// Returns the time with a call that no earlier permit has returned.
    pub fn return_permit(&mut self, now: Instant) -> Duration {
        (self.in_flight, self.idle_since) = (self.in_flight - 1, now);
        now.saturating_duration_since(std::mem::replace(&mut self.counted_until, now))
    }
}

impl Waiter {
    pub fn new(grant: oneshot::Sender<Grant>, since: Instant, home: runtime::Id) -> Self {
        METRICS.queued_calls.inc();
        Self { grant, since, home, _queued: Queued }
    }
}

struct Queued;

impl Drop for Queued {
    fn drop(&mut self) {
        METRICS.queued_calls.dec();
    }
}

impl Pool {
    pub fn new(function: Function) -> Self {
        Self {
            function: Arc::new(function),
            workers: Vec::new(),
            starting: 0,
            stopping: 0,
            waiting: VecDeque::new(),
            last_used: Instant::now(),
            is_retired: false,
            typical_call: Duration::ZERO,
            slow_streak: 0,
            last_progress: Instant::now(),
            long_waits: 0,
            loads: LoadBackoff::default(),
        }
    }

    /// Its processes, in every state.
    pub fn size(&self) -> usize {
        self.workers.len() + self.starting + self.stopping
    }

    pub fn serving(&self) -> usize {
        self.workers.iter().filter(|pooled| pooled.is_serving()).count()
    }

    pub fn add_worker(&mut self, worker: Arc<Worker>, started_at: Instant) {
        self.loads = LoadBackoff::default();
        if self.workers.is_empty() {
            self.last_progress = Instant::now();
        }
        self.workers.push(PooledWorker {
            worker,
            in_flight: 0,
            idle_since: Instant::now(),
            is_yielding: false,
            started_at,
            counted_until: started_at,
            home: None,
            _count: WorkerCount::new("assigned"),
        });
    }

    /// The least busy one with room: if possible one that this thread listens to, else the oldest, so that the others
    /// can idle out.
    pub fn free_worker(&self, home: runtime::Id) -> Option<usize> {
        let has_room =
            |pooled: &PooledWorker| pooled.in_flight < self.function.target.concurrency && pooled.is_serving();
        let free = self.workers.iter().enumerate().filter(|(_, pooled)| has_room(pooled));
        Some(free.min_by_key(|(_, pooled)| (pooled.in_flight, pooled.home != Some(home)))?.0)
    }

    /// Takes from the queue the call that gets a free worker.
    pub fn next_call(&mut self, now: Instant) -> Option<(Waiter, usize)> {
        let waited = self.longest_wait(now)?;
        let index = self.free_worker(self.waiting[0].home)?;
        let home = self.workers[index].home.filter(|_| waited < MAX_OVERTAKING);
        let nearby = home.and_then(|home| self.waiting.iter().position(|waiter| waiter.home == home));
        self.long_waits += u32::from(waited >= LONG_WAIT && self.typical_call >= SLOW_CALL);
        Some((self.waiting.remove(nearby.unwrap_or(0))?, index))
    }

    pub fn note_call(&mut self, took: Duration, now: Instant) {
        (self.last_used, self.last_progress) = (now, now);
        self.typical_call = (self.typical_call * 63 + took) / 64;
        self.slow_streak = if took >= SLOW_CALL { self.slow_streak.saturating_add(1) } else { 0 };
    }

    /// Whether no call has ended for long.
    pub fn is_stuck(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.last_progress) >= LONG_WAIT
    }

    pub fn keeps_waiting(&self) -> bool {
        self.long_waits >= WAITS_FOR_ADVICE
    }

    /// How long the first in the queue has waited.
    pub fn longest_wait(&mut self, now: Instant) -> Option<Duration> {
        while self.waiting.pop_front_if(|waiter| waiter.grant.is_closed()).is_some() {}
        Some(now.saturating_duration_since(self.waiting.front()?.since))
    }

    /// The calls that the starting workers will take. They wait for a load, not in the queue.
    pub fn awaiting_start(&self) -> usize {
        self.waiting.len().min(self.starting * self.function.target.concurrency as usize)
    }

    pub fn queued(&self) -> usize {
        self.waiting.len() - self.awaiting_start()
    }

    pub fn wants_worker(&mut self, now: Instant) -> bool {
        let Some(waited) = self.longest_wait(now).filter(|_| self.queued() > 0) else { return false };
        let serving = self.serving();
        // It doubles at most, since those that are starting may turn out to be enough.
        if self.starting >= serving.max(1) {
            return false;
        }
        // Short calls are bound by the processor, so more workers than cores only make each one colder. That slows the
        // calls, so one slow call must not be taken for a reason to add more.
        let is_backlogged = waited >= SCALE_UP_DELAY || self.waiting.len() > 2 * serving;
        let per_core = if self.typical_call < QUICK_CALL { 1 } else { 2 };
        serving == 0
            || (is_backlogged && serving + self.starting < per_core * *CORES)
            || self.slow_streak >= SLOW_STREAK * serving
            || (self.is_stuck(now) && waited >= SCALE_UP_DELAY)
            || (self.typical_call >= SLOW_CALL && waited >= LONG_WAIT)
    }
}
