//! Batches of usage that wait for the database.

use std::{collections::VecDeque, path::PathBuf, sync::Arc};

use chrono::Utc;
use parking_lot::Mutex;
use uuid::Uuid;

use super::{batch::Batch, meter::Meter};

/// What has left the meter, and is not known to be stored.
#[derive(Default)]
pub struct Unwritten {
    pub queue: Mutex<Queue>,
    /// Held while batches are stored, which must be in their order.
    pub storing: tokio::sync::Mutex<()>,
    /// Held while the file is written.
    pub saving: tokio::sync::Mutex<()>,
}

pub struct Queue {
    /// The oldest first. One that may have been stored never changes.
    pub closed: VecDeque<Arc<Batch>>,
    open: Batch,
    /// Only a server has one.
    pub file: Option<PathBuf>,
    pub is_in_file: bool,
}

impl Default for Queue {
    fn default() -> Self {
        Self { closed: VecDeque::new(), open: empty_batch(Uuid::new_v4(), 1), file: None, is_in_file: false }
    }
}

fn empty_batch(writer: Uuid, number: u64) -> Batch {
    Batch { writer, number, since: Utc::now(), counts: Default::default(), stretches: Default::default() }
}

impl Queue {
    pub fn take_from(&mut self, meter: &Meter) {
        if self.open.counts.is_empty() {
            self.open.since = Utc::now();
        }
        meter.drain_into(&mut self.open);
    }

    pub fn close_batch(&mut self) {
        if !self.open.counts.is_empty() {
            let next = empty_batch(self.open.writer, self.open.number + 1);
            self.closed.push_back(Arc::new(std::mem::replace(&mut self.open, next)));
        }
    }

    /// `None` if all is stored.
    pub fn to_json(&self) -> Option<String> {
        let batches: Vec<_> = self.batches().collect();
        (!batches.is_empty()).then(|| serde_json::json!(batches).to_string())
    }

    pub fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.closed.iter().map(|batch| &**batch).chain(Some(&self.open).filter(|open| !open.counts.is_empty()))
    }
}
