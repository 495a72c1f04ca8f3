//! One function's workers and the calls that wait for them.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use tokio::runtime;
use tokio::sync::oneshot;

use super::Lease;
use crate::engine::local::runner::{supply::Function, worker::Worker};
use crate::error::{Error, Result};

/// A call that has waited this long is worth a new worker, unless the function is known to be quick.
pub const PATIENCE: Duration = Duration::from_millis(20);
/// A quick function that finishes no call for this long is stuck in slow ones. A shorter gap is a busy machine.
const STUCK: Duration = Duration::from_millis(100);
/// A function that takes longer than this at its quickest is worth one at once.
const SLOW: Duration = Duration::from_millis(2);
/// For this long, the first in the queue may be passed by a call on the worker's own thread.
const COURTESY: Duration = Duration::from_millis(2);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// Quick calls are bound by the processor, so more workers than this only make each one colder.
static ENOUGH_FOR_QUICK_CALLS: LazyLock<usize> =
    LazyLock::new(|| 2 * std::thread::available_parallelism().map_or(1, usize::from));

pub struct Waiter {
    pub grant: oneshot::Sender<Result<Lease>>,
    pub home: runtime::Id,
    pub since: Instant,
}

pub struct Group {
    pub function: Arc<Function>,
    /// Starting, busy or idle.
    pub workers: usize,
    pub starting: usize,
    /// With the time of their last call; the latest last.
    pub idle: VecDeque<(Box<Worker>, Instant)>,
    pub waiting: VecDeque<Waiter>,
    pub last_used: Instant,
    pub retired: bool,
    /// About the shortest of its recent calls; zero until one has been timed.
    quickest: Duration,
    paused_until: Instant,
}

impl Group {
    pub fn new(function: Function) -> Self {
        Self {
            function: Arc::new(function),
            workers: 0,
            starting: 0,
            idle: VecDeque::new(),
            waiting: VecDeque::new(),
            last_used: Instant::now(),
            retired: false,
            quickest: Duration::ZERO,
            paused_until: Instant::now(),
        }
    }

    /// The one used last, so that the others can idle out; and if possible one that this thread listens to.
    pub fn take_idle(&mut self, home: runtime::Id) -> Option<Box<Worker>> {
        let nearby = self.idle.iter().rposition(|(worker, _)| worker.home() == home);
        Some(self.idle.remove(nearby.or(self.idle.len().checked_sub(1))?)?.0)
    }

    pub fn rest(&mut self, worker: Box<Worker>, now: Instant) {
        self.idle.push_back((worker, now));
    }

    pub fn note_call(&mut self, took: Option<Duration>, now: Instant) {
        self.last_used = now;
        if let Some(took) = took.filter(|took| !took.is_zero()) {
            // It falls at once and rises slowly, so that one stall does not make a quick function look slow.
            self.quickest = took.min(self.quickest + self.quickest / 4 + SLOW / 16);
        }
    }

    /// How long the first in the queue has waited.
    pub fn longest_wait(&mut self, now: Instant) -> Option<Duration> {
        while self.waiting.pop_front_if(|waiter| waiter.grant.is_closed()).is_some() {}
        Some(now.duration_since(self.waiting.front()?.since))
    }

    pub fn next_waiter(&mut self, home: runtime::Id, now: Instant) -> Option<Waiter> {
        let may_pass = self.longest_wait(now)? < COURTESY;
        let nearby = self.waiting.iter().position(|waiter| may_pass && waiter.home == home);
        self.waiting.remove(nearby.unwrap_or(0))
    }

    pub fn wants_worker(&mut self, now: Instant) -> bool {
        let Some(waited) = self.longest_wait(now) else { return false };
        if self.workers == 0 {
            return true;
        }
        // It doubles at most, since those that are starting may turn out to be enough.
        let has_enough_coming = self.starting >= self.waiting.len().min(self.workers - self.starting);
        let would_help = if self.quickest >= SLOW {
            true
        } else if self.workers < *ENOUGH_FOR_QUICK_CALLS {
            waited >= PATIENCE || self.waiting.len() > 2 * self.workers
        } else if self.quickest.is_zero() {
            waited >= PATIENCE
        } else {
            waited.min(now.duration_since(self.last_used)) >= STUCK
        };
        !has_enough_coming && now >= self.paused_until && would_help
    }

    /// The queue hears of it only if no other worker will serve it.
    pub fn fail_to_start(&mut self, error: &Error) {
        self.paused_until = Instant::now() + PAUSE_AFTER_FAILURE;
        if self.workers == 1 {
            self.waiting.drain(..).for_each(|waiter| drop(waiter.grant.send(Err(error.clone()))));
        }
    }
}
