//! Reads and writes of single keys, which wait for their batch.

use std::sync::Arc;

use super::batches::Batches;
use super::change::{StateWrite, Written};
use super::reads::{StateRead, StateValue};
use crate::auth::Tenant;
use crate::error::Result;
use crate::model::StateKey;
use crate::records::Records;

pub struct StateRequests {
    reads: Arc<Batches<StateRead>>,
    writes: Arc<Batches<StateWrite>>,
}

impl StateRequests {
    /// Batches run on the runtime that calls this.
    pub fn new(records: &Records) -> Self {
        Self { reads: Batches::new(records), writes: Batches::new(records) }
    }

    pub async fn read(&self, tenant: &Tenant, key: StateKey) -> Result<StateValue> {
        self.reads.submit(tenant, StateRead(key)).await
    }

    /// Durable when it returns. A write that needs room fails with `NotReady` until [`Records::open_state`].
    pub async fn write(&self, tenant: &Tenant, write: StateWrite) -> Result<Written> {
        self.writes.submit(tenant, write).await
    }
}
