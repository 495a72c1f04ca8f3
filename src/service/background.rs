//! Takes builds and jobs from the queue that all replicas share, and runs each for as long as its lease is ours.

use std::{sync::Arc, time::Duration};

use tokio::task::JoinSet;

use super::Service;
use crate::auth::Tenant;
use crate::error::{Code, Error, Result};
use crate::records::{Task, Work};

/// A task that was under way at this many crashes may be their cause, and is failed.
const MAX_INTERRUPTIONS: u32 = 5;

impl Service {
    pub(super) async fn run_tasks(self: &Arc<Self>) {
        self.upgrade().await;
        self.records.reclaim_tasks().await;
        tokio::join!(
            // A tenant's uploads build one at a time, in their order.
            self.work_through(self.limits.replica_uploads, 1, |service, tenant, task| async move {
                service.records.while_holding(&task, service.run_upload(&tenant, &task)).await.unwrap_or(Ok(()))
            }),
            self.work_through(
                self.limits.replica_jobs,
                self.limits.max_running_jobs,
                |service, tenant, task| async move { service.run_job(&tenant, &task).await }
            ),
        );
    }

    async fn work_through<W, F>(
        self: &Arc<Self>,
        at_once: u32,
        each_tenant: u32,
        run: fn(Arc<Self>, Tenant, Arc<Task<W>>) -> F,
    ) where
        W: Work + Send + Sync + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let mut running = JoinSet::new();
        loop {
            while running.try_join_next().is_some() {}
            if running.len() >= at_once as usize {
                running.join_next().await;
            }
            let (service, task) = (self.clone(), Arc::new(self.records.next_task::<W>(each_tenant).await));
            if self.running_calls.is_closed() {
                self.records.postpone(&task, &task.work, Duration::ZERO).await.ok();
                break;
            }
            running.spawn(async move {
                let work = async {
                    match service.engine.tenants.find(&task.prefix).await? {
                        Some(record) => run(service.clone(), record.tenant().clone(), task.clone()).await,
                        None => service.records.drop_task(&task).await,
                    }
                };
                let Err(error) = work.await else { return };
                tracing::warn!(kind = W::KIND, id = %task.id, error = error.message, "a task will be tried again");
                // If this fails too, the lease runs out.
                service.records.postpone(&task, &task.work, backoff(2)).await.ok();
            });
        }
        running.join_all().await;
    }
}

/// One second after the first failure, then twice as long each time, up to a minute.
pub(super) fn backoff(failures: u32) -> Duration {
    Duration::from_secs(2_u64.saturating_pow(failures.saturating_sub(1)).min(60))
}

/// Whether the platform was at fault, so that the same work may well succeed later.
pub(super) fn is_transient(error: &Error) -> bool {
    matches!(error.code, Code::Unreachable | Code::Draining | Code::QueueFull | Code::StorageFull)
}

pub(super) fn check_interruptions<W>(task: &Task<W>) -> Result<()> {
    if task.interruptions >= MAX_INTERRUPTIONS {
        return Err(Error::new(
            Code::Internal,
            format!("the server stopped {MAX_INTERRUPTIONS} times while it ran this"),
        ));
    }
    Ok(())
}
