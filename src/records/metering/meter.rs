//! Counts usage in memory, so that no call waits for the database.

use std::sync::Arc;

use chrono::Utc;
use foldhash::HashMap;
use parking_lot::Mutex;
use uuid::Uuid;

use super::batch::{Batch, Counts, Key, Stretch};
use super::period::Period;
use crate::agent::envelope::BusyTime;
use crate::auth::Tenant;

/// The function that has used something.
#[derive(Clone, Copy)]
pub struct Consumer<'a> {
    pub tenant: &'a Tenant,
    pub id: Uuid,
    pub name: &'a str,
}

/// Its clones are one meter.
#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<HashMap<(Tenant, Uuid), Reading>>>);

struct Reading {
    name: String,
    counts: Counts,
    /// By the agent's id.
    stretches: HashMap<Uuid, Stretch>,
}

impl Meter {
    pub fn add(&self, consumer: Consumer, counts: Counts) {
        self.update(consumer, |reading| reading.counts.add(counts));
    }

    /// For a process that other replicas may be calling too.
    pub fn add_shared(&self, consumer: Consumer, memory_mb: u32, busy: BusyTime) {
        let stretch = Stretch { memory_mb, from: busy.from_micros.min(busy.to_micros), to: busy.to_micros };
        self.update(consumer, |reading| reading.stretches.entry(busy.agent).or_insert(stretch).extend(stretch));
    }

    /// Moves all that it has into the batch, as this hour's.
    pub(super) fn drain_into(&self, batch: &mut Batch) {
        let (readings, at) = (std::mem::take(&mut *self.0.lock()), Period::Hour.start_of(Utc::now()));
        for ((tenant, function_id), Reading { name, counts, stretches }) in readings {
            let key = Key { at, namespace: tenant.namespace().into(), function: name, function_id };
            for (agent, stretch) in stretches {
                batch.stretches.entry((key.clone(), agent)).or_insert(stretch).extend(stretch);
            }
            batch.counts.entry(key).or_default().add(counts);
        }
    }

    pub(in crate::records) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    fn update(&self, Consumer { tenant, id, name }: Consumer, update: impl FnOnce(&mut Reading)) {
        let new = || Reading { name: name.into(), counts: Counts::default(), stretches: HashMap::default() };
        update(self.0.lock().entry((tenant.clone(), id)).or_insert_with(new));
    }
}
