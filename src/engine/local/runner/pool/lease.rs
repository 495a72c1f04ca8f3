//! A worker, lent for one call.

use std::sync::Arc;
use std::time::Duration;

use super::{Batch, Pool, group::Turn};
use crate::engine::local::runner::{factory::Function, worker::Worker};
use crate::engine::{Call, Run, Target};
use crate::error::Result;

/// Dropping it gives the worker back, or ends it if the call did not end well.
pub struct Lease {
    pool: Arc<Pool>,
    function: Arc<Function>,
    worker: Option<Box<Worker>>,
    batch: Batch,
    served: Served,
}

/// What a worker did before it came back.
#[derive(Clone, Copy, PartialEq)]
pub enum Served {
    Nothing,
    /// Its time says nothing of how long the next will take.
    ColdCall,
    Calls {
        each: Duration,
    },
}

impl Lease {
    pub fn new(pool: &Arc<Pool>, function: &Arc<Function>, worker: Box<Worker>, batch: Batch) -> Self {
        Self { pool: pool.clone(), function: function.clone(), worker: Some(worker), batch, served: Served::Nothing }
    }

    /// As [`Worker::call`].
    pub async fn call(mut self, target: &Target, call: &Call) -> Result<Option<Run>> {
        let worker = self.worker.as_mut().expect("it is taken on drop");
        let run = worker.call(target, call, &mut self.batch).await?;
        if worker.is_reusable()
            && let Some(next) = self.batch.next()
        {
            // If that call has left, the lease is dropped here.
            let _ = next.send(Turn::Worker(self));
            return Ok(run);
        }
        let each = self.batch.finish();
        self.served = match &run {
            None => Served::Nothing,
            Some(Run { cold: true, .. }) => Served::ColdCall,
            Some(_) => Served::Calls { each },
        };
        Ok(run)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // An answer that nobody reads would be taken for the next call's.
        let worker = self.worker.take().filter(|_| !self.batch.is_sent());
        self.pool.give_back(self.pool.ledger.lock(), &self.function, worker, self.served);
    }
}
