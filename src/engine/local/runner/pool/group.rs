//! One function's workers and the calls that wait for them.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use tokio::runtime;
use tokio::sync::oneshot;

use super::Wish;
use super::batch::{self, Batch};
use super::lease::{Lease, Served};
use super::pace::{Pace, Timings};
use crate::engine::frame;
use crate::engine::local::runner::{factory::Function, worker::Worker};
use crate::error::Error;
use crate::model::Language;

/// A call that has waited this long is worth a new worker, unless the function is known to be quick.
pub const PATIENCE: Duration = Duration::from_millis(20);
/// A quick function whose calls wait this long is stuck in slow ones. A shorter wait is a busy machine.
const STUCK: Duration = Duration::from_millis(100);
/// For this long, the first in the queue may be passed by a call on the worker's own thread.
const COURTESY: Duration = Duration::from_millis(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// What a waiting call is told.
pub enum Turn {
    Worker(Lease),
    /// Its batch was cut short before it.
    Again,
    Failed(Error),
}

pub type Grant = oneshot::Sender<Turn>;

pub struct Waiter {
    grant: Grant,
    home: runtime::Id,
    since: Instant,
    /// If it may go in a batch.
    frame: Option<Vec<u8>>,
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
    timings: Timings,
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
            timings: Timings::default(),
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

    pub fn note(&mut self, served: Served, now: Instant) {
        self.last_used = now;
        if let Served::Calls { each } = served {
            self.timings.note(each, now);
        }
    }

    pub fn join(&mut self, &Wish { target, call, since, .. }: &Wish, home: runtime::Id) -> oneshot::Receiver<Turn> {
        let suits_a_batch = matches!(self.function.spec.language, Language::Python | Language::Nodejs)
            && self.timings.pace() == Pace::Trivial
            && call.body.len() <= batch::LARGEST_BODY;
        let (frame, (grant, granted)) = (suits_a_batch.then(|| frame::encode_call(target, call)), oneshot::channel());
        // A call that comes back from a batch keeps its place.
        let place = self.waiting.partition_point(|waiter| waiter.since <= since);
        self.waiting.insert(place, Waiter { grant, home, since, frame });
        granted
    }

    /// How long the first in the queue has waited.
    pub fn longest_wait(&mut self, now: Instant) -> Option<Duration> {
        while self.waiting.pop_front_if(|waiter| waiter.grant.is_closed()).is_some() {}
        Some(now.duration_since(self.waiting.front()?.since))
    }

    /// Takes from the queue the call that gets this worker, and those that go along with it.
    pub fn next_calls(&mut self, worker: &Worker, now: Instant) -> Option<(Grant, Batch)> {
        let may_pass = self.longest_wait(now)? < COURTESY;
        let nearby = self.waiting.iter().position(|waiter| may_pass && waiter.home == worker.home());
        let first = self.waiting.remove(nearby.unwrap_or(0))?;
        let Some(frame) = first.frame.filter(|_| worker.takes_batch(now)) else {
            return Some((first.grant, Batch::of_one(now)));
        };
        let mut others = Vec::new();
        for mut waiter in std::mem::take(&mut self.waiting) {
            let fits = others.len() + 1 < batch::MOST_CALLS && waiter.home == first.home && !waiter.grant.is_closed();
            match waiter.frame.take_if(|_| fits) {
                Some(frame) => others.push((frame, waiter.grant)),
                None => self.waiting.push_back(waiter),
            }
        }
        Some((first.grant, if others.is_empty() { Batch::of_one(now) } else { Batch::new(&frame, others, now) }))
    }

    pub fn wants_worker(&mut self, now: Instant) -> bool {
        let Some(waited) = self.longest_wait(now) else { return false };
        if self.workers == 0 {
            return true;
        }
        // It doubles at most, since those that are starting may turn out to be enough.
        let has_enough_coming = self.starting >= self.waiting.len().min(self.workers - self.starting);
        let is_crowded = waited >= PATIENCE || self.waiting.len() > 2 * self.workers;
        // Short calls are bound by the processor, so workers beyond its cores only make each one colder.
        let would_help = match self.timings.pace() {
            Pace::Slow => true,
            Pace::Unknown => waited >= PATIENCE || (is_crowded && self.workers < *CORES),
            Pace::Quick => waited >= STUCK || (is_crowded && self.workers < 2 * *CORES),
            Pace::Trivial => waited >= STUCK || (is_crowded && self.workers < *CORES),
        };
        !has_enough_coming && now >= self.paused_until && would_help
    }

    /// The queue hears of it only if no other worker will serve it.
    pub fn fail_to_start(&mut self, error: &Error) {
        self.paused_until = Instant::now() + PAUSE_AFTER_FAILURE;
        if self.workers == 1 {
            self.waiting.drain(..).for_each(|waiter| drop(waiter.grant.send(Turn::Failed(error.clone()))));
        }
    }
}
