//! Workers started ahead, so that a function's first call only has to load its code.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::machine::{Blank, Machine, Shape};
use crate::error::Result;

/// The shapes used last are the ones that are stocked.
const SHAPES: usize = 8;
const SHELF_LIFE: Duration = Duration::from_secs(600);
/// Lets the call that took a worker finish before its replacement competes for the processor.
const REFILL_DELAY: Duration = Duration::from_millis(10);

pub struct Blanks {
    machine: Arc<Machine>,
    shelves: Mutex<HashMap<Shape, Shelf>>,
}

struct Shelf {
    /// The oldest first: the newest may still be starting.
    blanks: VecDeque<Blank>,
    refilling: bool,
    last_used: Instant,
}

impl Blanks {
    pub fn new(machine: Arc<Machine>) -> Arc<Self> {
        Arc::new(Self { machine, shelves: Mutex::default() })
    }

    /// One from the shelf, or else a new one.
    pub async fn take(self: &Arc<Self>, shape: Shape) -> Result<Blank> {
        let stocked = self.with_shelf(shape, |shelf| {
            shelf.blanks.retain(|blank| !blank.worker.has_ended());
            shelf.blanks.pop_front()
        });
        let mut blank = match stocked {
            Some(blank) => blank,
            None => self.machine.start_worker(shape, None).await?,
        };
        blank.worker.wait_until_ready().await?;
        if !self.with_shelf(shape, |shelf| std::mem::replace(&mut shelf.refilling, true)) {
            tokio::spawn(self.clone().refill(shape));
        }
        Ok(blank)
    }

    fn with_shelf<T>(&self, shape: Shape, act: impl FnOnce(&mut Shelf) -> T) -> T {
        let (mut shelves, now) = (self.shelves.lock(), Instant::now());
        if shelves.len() >= SHAPES && !shelves.contains_key(&shape) {
            let oldest = shelves.values().map(|shelf| shelf.last_used).min();
            shelves.retain(|_, shelf| Some(shelf.last_used) != oldest);
        }
        let shelf = shelves.entry(shape).or_insert(Shelf { blanks: VecDeque::new(), refilling: false, last_used: now });
        shelf.last_used = now;
        act(shelf)
    }

    async fn refill(self: Arc<Self>, shape: Shape) {
        tokio::time::sleep(REFILL_DELAY).await;
        let mut started = None;
        loop {
            {
                let mut shelves = self.shelves.lock();
                let Some(shelf) = shelves.get_mut(&shape) else { return };
                let failed = matches!(started, Some(Err(_)));
                shelf.blanks.extend(started.and_then(Result::ok));
                if failed || shelf.blanks.len() >= usize::from(self.machine.settings.blank_workers) {
                    shelf.refilling = false;
                    return;
                }
            }
            started = Some(self.machine.start_worker(shape, None).await);
        }
    }

    pub fn expire(&self) {
        self.shelves.lock().retain(|_, shelf| shelf.last_used.elapsed() < SHELF_LIFE);
    }
}
