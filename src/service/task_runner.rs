//! Takes builds, rebuilds and jobs from the queue that all replicas share, and runs each for as long as its lease is ours.

use std::{sync::Arc, time::Duration};

use tokio::task::JoinSet;

use super::calls::Calls;
use super::jobs::Jobs;
use super::limits::ServiceLimits;
use super::rebuilder::Rebuilder;
use super::retries::retry_delay;
use super::upload_builder::UploadBuilder;
use crate::auth::{Tenant, TenantStore};
use crate::error::Result;
use crate::origin::Origin;
use crate::records::{Records, Task, TaskPayload};

/// Few, so that a deploy does not wait behind many. A tenant has one at a time.
const MAX_REBUILDS: u32 = 2;

pub(super) struct TaskRunner {
    tenant_store: Arc<dyn TenantStore>,
    upload_builder: UploadBuilder,
    rebuilder: Rebuilder,
    jobs: Arc<Jobs>,
    calls: Arc<Calls>,
    records: Records,
    limits: Arc<ServiceLimits>,
}

impl TaskRunner {
    pub fn new(
        tenant_store: Arc<dyn TenantStore>,
        upload_builder: UploadBuilder,
        rebuilder: Rebuilder,
        jobs: Arc<Jobs>,
        calls: Arc<Calls>,
        records: Records,
        limits: Arc<ServiceLimits>,
    ) -> Arc<Self> {
        Arc::new(Self { tenant_store, upload_builder, rebuilder, jobs, calls, records, limits })
    }

    pub async fn run(self: &Arc<Self>) {
        self.records.reclaim_tasks().await;
        let ServiceLimits { replica_uploads, replica_jobs, max_running_jobs, .. } = *self.limits;
        tokio::join!(
            // A tenant's uploads build one at a time, in their order.
            self.run_queue(replica_uploads, 1, |runner, tenant, task| async move {
                // Boxed, since each layer around it would put copies of this large future on the stack.
                let build = Box::pin(runner.upload_builder.run(&tenant, &task));
                runner.records.with_lease(&task, build).await.unwrap_or(Ok(()))
            }),
            self.run_queue(MAX_REBUILDS, 1, |runner, tenant, task| async move {
                let rebuild = Box::pin(runner.rebuilder.run(&tenant, &task));
                runner.records.with_lease(&task, rebuild).await.unwrap_or(Ok(()))
            }),
            self.run_queue(replica_jobs, max_running_jobs, |runner, tenant, task| async move {
                runner.jobs.run(&tenant, &task).await
            }),
        );
    }

    /// Runs the tasks of one kind, until the server drains.
    async fn run_queue<P, F>(
        self: &Arc<Self>,
        max_running: u32,
        max_per_tenant: u32,
        run: fn(Arc<Self>, Tenant, Arc<Task<P>>) -> F,
    ) where
        P: TaskPayload + Send + Sync + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let mut running = JoinSet::new();
        loop {
            while running.try_join_next().is_some() {}
            if running.len() >= max_running as usize {
                running.join_next().await;
            }
            let (runner, task) = (self.clone(), Arc::new(self.records.next_task::<P>(max_per_tenant).await));
            if self.calls.is_draining() {
                self.records.postpone(&task, &task.payload, Duration::ZERO).await.ok();
                break;
            }
            running.spawn(async move {
                let attempt = async {
                    match runner.tenant_store.find(&task.prefix).await? {
                        // This replica did not know of it. Now it does, so the queue keeps the task.
                        Some(record) if record.profile.suspension.is_some() => {
                            runner.records.postpone(&task, &task.payload, Duration::ZERO).await
                        }
                        Some(record) => {
                            let origin = Origin { tenant: Some(record.tenant().clone()), ..task.payload.origin() };
                            origin.scope(run(runner.clone(), record.tenant().clone(), task.clone())).await
                        }
                        None => runner.records.delete_task(&task).await,
                    }
                };
                let Err(error) = attempt.await else { return };
                tracing::warn!(kind = P::KIND, id = %task.id, error = error.message, "a task will be tried again");
                // If this fails too, the lease expires.
                runner.records.postpone(&task, &task.payload, retry_delay(2)).await.ok();
            });
        }
        running.join_all().await;
    }
}
