//! The durable queue behind builds and jobs. Taking a task is a lease: whoever stops renewing it loses the task.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use uuid::Uuid;

use super::Records;
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::sql::{Transaction, args, from_json, to_json};

const LEASE: Duration = Duration::from_secs(12);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// How soon a task that another replica added, or one that has come due, is noticed.
const POLL: Duration = Duration::from_millis(500);
const RENEW: &str = "UPDATE tasks SET due_at = $3 WHERE id = $1 AND holder = $2";

/// What one kind of task needs to know.
pub trait Work: Serialize + DeserializeOwned {
    const KIND: &'static str;
}

/// A task that this server holds.
pub struct Task<W> {
    pub id: Uuid,
    /// The tenant's route prefix.
    pub prefix: String,
    pub function: Uuid,
    /// How often a server took it and was not heard from again.
    pub interruptions: u32,
    pub work: W,
    holder: Uuid,
}

impl Records {
    /// A database that is not shared has one server, so at its start no task is held.
    pub async fn reclaim_tasks(&self) {
        if !self.0.database.is_shared() {
            // If this fails, the leases run out.
            self.0.database.execute("UPDATE tasks SET due_at = 0 WHERE holder <> ''", args![]).await.ok();
        }
    }

    /// Waits for a task that is due, of a tenant that has fewer than `each_tenant` of its kind under way.
    pub async fn next_task<W: Work>(&self, each_tenant: u32) -> Task<W> {
        loop {
            let changed = self.0.tasks_changed.notified();
            match self.take_task(each_tenant).await {
                Ok(Some(task)) => return task,
                Ok(None) => drop(timeout(POLL, changed).await),
                Err(_) => sleep(RENEW_EVERY).await,
            }
        }
    }

    pub(super) async fn take_task<W: Work>(&self, each_tenant: u32) -> Result<Option<Task<W>>> {
        let next = "SELECT id FROM tasks WHERE kind = $1 AND due_at <= $2 AND namespace NOT IN (
                        SELECT namespace FROM tasks WHERE kind = $1 AND holder <> '' AND due_at > $2
                        GROUP BY namespace HAVING COUNT(*) >= $3)
                    ORDER BY due_at, id LIMIT 1";
        // Nearly every look finds nothing, and needs no lock for that.
        if self.0.database.first::<(String,)>(next, args![W::KIND, Utc::now(), each_tenant]).await?.is_none() {
            return Ok(None);
        }
        let mut transaction = self.0.database.begin("tasks").await?;
        let (now, holder) = (Utc::now(), Uuid::new_v4());
        let Some((id,)) = transaction.first::<(String,)>(next, args![W::KIND, now, each_tenant]).await? else {
            return Ok(None);
        };
        let sql = "UPDATE tasks SET holder = $3, due_at = $4,
                       interruptions = interruptions + CASE WHEN holder = '' THEN 0 ELSE 1 END
                   WHERE id = $1 AND due_at <= $2 RETURNING prefix, function_id, interruptions, data";
        let row: Option<(String, String, i64, String)> =
            transaction.first(sql, args![&*id, now, holder, now + LEASE]).await?;
        transaction.commit().await?;
        let Some((prefix, function, interruptions, data)) = row else { return Ok(None) };
        let (id, function) = (id.parse().map_err(Error::internal)?, function.parse().map_err(Error::internal)?);
        Ok(Some(Task { id, prefix, function, interruptions: interruptions as u32, work: from_json((data,))?, holder }))
    }

    /// Does `work`, unless the lease is lost first: the task was cancelled, or may now be another replica's.
    pub async fn while_holding<W, T>(&self, task: &Task<W>, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.renew_until_lost(task) => None,
        }
    }

    async fn renew_until_lost<W>(&self, task: &Task<W>) {
        let renew = || self.0.database.execute(RENEW, args![task.id, task.holder, Utc::now() + LEASE]);
        let mut renewed = Instant::now();
        loop {
            let round = async {
                timeout(RENEW_EVERY, self.0.task_cancelled.notified()).await.ok();
                (Instant::now(), renew().await)
            };
            match timeout_at(renewed + LEASE - RENEW_EVERY, round).await {
                Err(_) | Ok((_, Ok(0))) => return,
                Ok((at, Ok(_))) => renewed = at,
                Ok((_, Err(_))) => {}
            }
        }
    }

    /// Gives the task back, to be taken again after a pause.
    pub async fn postpone<W: Work>(&self, task: &Task<W>, work: &W, pause: Duration) -> Result<()> {
        let mut transaction = self.0.database.begin(&task.prefix).await?;
        release(&mut transaction, task, work, Utc::now() + pause).await?;
        self.commit_tasks(transaction).await
    }

    /// For a task whose tenant is gone.
    pub async fn drop_task<W>(&self, task: &Task<W>) -> Result<()> {
        self.0.database.execute("DELETE FROM tasks WHERE id = $1", args![task.id]).await.map(drop)
    }

    /// Commits, and has this server look for a task at once.
    pub(super) async fn commit_tasks(&self, transaction: Transaction) -> Result<()> {
        transaction.commit().await?;
        self.0.tasks_changed.notify_waiters();
        Ok(())
    }

    /// Begins a transaction in which the task is sure to be ours. `None` if it is not.
    pub(super) async fn begin_as_holder<W>(&self, tenant: &Tenant, task: &Task<W>) -> Result<Option<Transaction>> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        let is_ours = transaction.execute(RENEW, args![task.id, task.holder, Utc::now() + LEASE]).await? > 0;
        Ok(is_ours.then_some(transaction))
    }
}

pub(super) async fn add<W: Work>(
    transaction: &mut Transaction,
    tenant: &Tenant,
    id: Uuid,
    function: Uuid,
    work: &W,
) -> Result<()> {
    let sql = "INSERT INTO tasks (id, kind, namespace, prefix, function_id, due_at, data)
               VALUES ($1, $2, $3, $4, $5, $6, $7)";
    transaction
        .execute(sql, args![id, W::KIND, tenant, tenant.prefix(), function, Utc::now(), to_json(work)?])
        .await
        .map(drop)
}

pub(super) async fn release<W: Work>(
    transaction: &mut Transaction,
    task: &Task<W>,
    work: &W,
    due_at: DateTime<Utc>,
) -> Result<()> {
    let sql = "UPDATE tasks SET holder = '', due_at = $3, data = $4 WHERE id = $1 AND holder = $2";
    transaction.execute(sql, args![task.id, task.holder, due_at, to_json(work)?]).await.map(drop)
}

pub(super) async fn end(transaction: &mut Transaction, id: Uuid) -> Result<()> {
    transaction.execute("DELETE FROM tasks WHERE id = $1", args![id]).await.map(drop)
}
