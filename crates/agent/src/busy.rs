//! The clock of the time in which the function has had at least one call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use uuid::Uuid;

use crate::envelope::BusyTime;

pub struct BusyClock {
    id: Uuid,
    state: Mutex<State>,
}

struct State {
    calls: usize,
    /// Up to `since`.
    total: Duration,
    since: Instant,
}

/// Keeps the clock running.
pub struct Running(Arc<BusyClock>);

impl BusyClock {
    pub fn new() -> Arc<Self> {
        let state = State { calls: 0, total: Duration::ZERO, since: Instant::now() };
        Arc::new(Self { id: Uuid::new_v4(), state: Mutex::new(state) })
    }

    pub fn run(self: &Arc<Self>) -> Running {
        self.state.lock().advance().calls += 1;
        Running(self.clone())
    }

    pub fn micros(&self) -> u64 {
        self.state.lock().advance().total.as_micros() as u64
    }

    /// From an earlier reading until now.
    pub fn since(&self, from_micros: u64) -> BusyTime {
        BusyTime { agent: self.id, from_micros, to_micros: self.micros() }
    }
}

impl State {
    fn advance(&mut self) -> &mut Self {
        let before = std::mem::replace(&mut self.since, Instant::now());
        if self.calls > 0 {
            self.total += self.since - before;
        }
        self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.state.lock().advance().calls -= 1;
    }
}
