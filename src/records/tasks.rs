//! The durable queue behind builds and jobs. A server leases a task, and loses it if it stops renewing the lease.

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::AssertSqlSafe;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use uuid::Uuid;

use super::pauses::NOT_RESTORED;
use super::store::{Leases, Records};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::origin::Origin;
use crate::sql::{Transaction, args, from_json, to_json};

const LEASE: Duration = Duration::from_secs(12);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
/// How soon a task that another replica added, or one that has come due, is noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const RENEW: &str = "UPDATE tasks SET due_at = $3 WHERE id = $1 AND holder = $2";

/// The stored arguments of one kind of task.
pub trait TaskPayload: Serialize + DeserializeOwned {
    const KIND: &'static str;
    const WAITS_AFTER_RESTORE: bool = false;

    fn origin(&self) -> Origin {
        Origin::default()
    }
}

/// A task that this server holds.
pub struct Task<P> {
    pub id: Uuid,
    /// The tenant's route prefix.
    pub prefix: String,
    pub function: Uuid,
    /// How often its lease expired, as it does when a server crashes.
    pub interruptions: u32,
    pub payload: P,
    holder: Uuid,
    taken_at: Instant,
    leases: Arc<Leases>,
}

impl<P> Drop for Task<P> {
    fn drop(&mut self) {
        self.leases.lock().remove(&self.holder);
    }
}

impl Records {
    /// A database that is not shared has one server, so at its start no task is held.
    pub async fn reclaim_tasks(&self) {
        if !self.0.database.is_shared() {
            self.0.leases.lock().clear();
            // If this fails, the leases expire.
            self.0.database.execute("UPDATE tasks SET due_at = 0 WHERE holder <> ''", args![]).await.ok();
        }
    }

    /// Waits for a task that is due, of a tenant that is not suspended and has fewer than `max_per_tenant` of its kind
    /// under way.
    pub async fn next_task<P: TaskPayload>(&self, max_per_tenant: u32) -> Task<P> {
        loop {
            let changed = self.0.tasks_changed.notified();
            match self.take_task(max_per_tenant).await {
                Ok(Some(task)) => return task,
                Ok(None) => drop(timeout(POLL_INTERVAL, changed).await),
                Err(_) => sleep(RENEW_INTERVAL).await,
            }
        }
    }

    pub(super) async fn take_task<P: TaskPayload>(&self, max_per_tenant: u32) -> Result<Option<Task<P>>> {
        // It steps from tenant to tenant through the index, so its cost does not grow with a tenant's queue.
        let next = format!(
            "WITH RECURSIVE tenants (name) AS (
                 SELECT MIN(namespace) FROM tasks WHERE kind = $1
                 UNION ALL
                 SELECT (SELECT MIN(namespace) FROM tasks WHERE kind = $1 AND namespace > name)
                 FROM tenants WHERE name IS NOT NULL)
             SELECT next.id FROM tenants CROSS JOIN tasks AS next WHERE next.id = (
                 SELECT id FROM tasks WHERE kind = $1 AND namespace = name AND due_at <= $2 ORDER BY due_at, id LIMIT 1)
             AND (SELECT COUNT(*) FROM tasks WHERE kind = $1 AND namespace = name AND holder <> '' AND due_at > $2) < $3
             AND REPLACE($4, name, '') = $4 AND {} ORDER BY next.due_at, next.id LIMIT 1",
            if P::WAITS_AFTER_RESTORE { NOT_RESTORED } else { "TRUE" }
        );
        let suspended = self.0.profiles.suspended().join(" ");
        let values = |now: DateTime<Utc>| args![P::KIND, now, max_per_tenant, &*suspended];
        // Nearly every poll finds nothing, so check without the lock first.
        if self.0.database.first::<(String,)>(AssertSqlSafe(&*next), values(Utc::now())).await?.is_none() {
            return Ok(None);
        }
        let mut transaction = self.0.database.begin("tasks").await?;
        let (now, taken_at, holder) = (Utc::now(), Instant::now(), Uuid::new_v4());
        self.renew_expired(&mut transaction, P::KIND, now).await?;
        let Some((id,)) = transaction.first::<(String,)>(AssertSqlSafe(next), values(now)).await? else {
            return transaction.commit().await.map(|()| None);
        };
        let sql = "UPDATE tasks SET holder = $3, due_at = $4,
                       interruptions = interruptions + CASE WHEN holder = '' THEN 0 ELSE 1 END
                   WHERE id = $1 AND due_at <= $2 RETURNING prefix, function_id, interruptions, data";
        let row: Option<(String, String, i64, String)> =
            transaction.first(sql, args![&*id, now, holder, now + LEASE]).await?;
        transaction.commit().await?;
        let Some((prefix, function, interruptions, data)) = row else { return Ok(None) };
        let (id, function) = (id.parse().map_err(Error::internal)?, function.parse().map_err(Error::internal)?);
        let (payload, leases) = (from_json((data,))?, self.0.leases.clone());
        leases.lock().insert(holder);
        Ok(Some(Task { id, prefix, function, interruptions: interruptions as u32, payload, holder, taken_at, leases }))
    }

    /// After this process was suspended, its leases may have expired while it is still working on their tasks.
    async fn renew_expired(&self, transaction: &mut Transaction, kind: &str, now: DateTime<Utc>) -> Result<()> {
        let sql = "SELECT id, holder FROM tasks WHERE kind = $1 AND due_at <= $2 AND holder <> ''";
        for (id, holder) in transaction.all::<(String, String)>(sql, args![kind, now]).await? {
            if holder.parse::<Uuid>().is_ok_and(|holder| self.0.leases.lock().contains(&holder)) {
                transaction.execute(RENEW, args![id, holder, now + LEASE]).await?;
            }
        }
        Ok(())
    }

    /// Does `work`, unless the lease is lost first: the task was cancelled, or may now be another replica's.
    pub async fn with_lease<P, T>(&self, task: &Task<P>, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.renew_until_lost(task) => None,
        }
    }

    /// An expired lease is still ours until another server takes it.
    async fn renew_until_lost<P>(&self, task: &Task<P>) {
        let renew = || async {
            let (at, values) = (Instant::now(), args![task.id, task.holder, Utc::now() + LEASE]);
            self.0.database.execute(RENEW, values).await.ok().map(|rows| (at, rows))
        };
        let mut renewed = task.taken_at;
        loop {
            let round = async {
                timeout(RENEW_INTERVAL, self.0.task_cancelled.notified()).await.ok();
                renew().await
            };
            let renewal = if self.0.database.is_shared() {
                match timeout_at(renewed + LEASE - 2 * RENEW_INTERVAL, round).await {
                    Ok(renewal) => renewal,
                    // It may be this server that was suspended, so the database gets one more try.
                    Err(_) => match timeout(RENEW_INTERVAL, renew()).await {
                        Ok(Some(renewal)) => Some(renewal),
                        _ => return,
                    },
                }
            } else {
                round.await
            };
            match renewal {
                Some((_, 0)) => return,
                Some((at, _)) => renewed = at,
                None => {}
            }
        }
    }

    /// Releases the task, to be taken again after `delay`.
    pub async fn postpone<P: TaskPayload>(&self, task: &Task<P>, payload: &P, delay: Duration) -> Result<()> {
        let mut transaction = self.0.database.begin(&task.prefix).await?;
        release(&mut transaction, task, payload, Utc::now() + delay).await?;
        self.commit_tasks(transaction).await
    }

    /// For a task whose tenant is gone.
    pub async fn delete_task<P>(&self, task: &Task<P>) -> Result<()> {
        self.0.database.execute("DELETE FROM tasks WHERE id = $1", args![task.id]).await.map(drop)
    }

    /// Commits, and wakes this server's task runners.
    pub(super) async fn commit_tasks(&self, transaction: Transaction) -> Result<()> {
        transaction.commit().await?;
        self.0.tasks_changed.notify_waiters();
        Ok(())
    }

    /// Begins a transaction in which the task is sure to be ours. `None` if it is not.
    pub(super) async fn begin_as_holder<P>(&self, tenant: &Tenant, task: &Task<P>) -> Result<Option<Transaction>> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        let is_ours = transaction.execute(RENEW, args![task.id, task.holder, Utc::now() + LEASE]).await? > 0;
        Ok(is_ours.then_some(transaction))
    }
}

pub(super) async fn add<P: TaskPayload>(
    transaction: &mut Transaction,
    tenant: &Tenant,
    id: Uuid,
    function: Uuid,
    payload: &P,
) -> Result<()> {
    add_due_at(transaction, tenant, id, function, payload, Utc::now()).await
}

pub(super) async fn add_due_at<P: TaskPayload>(
    transaction: &mut Transaction,
    tenant: &Tenant,
    id: Uuid,
    function: Uuid,
    payload: &P,
    due_at: DateTime<Utc>,
) -> Result<()> {
    let sql = "INSERT INTO tasks (id, kind, namespace, prefix, function_id, due_at, data)
               VALUES ($1, $2, $3, $4, $5, $6, $7)";
    transaction
        .execute(sql, args![id, P::KIND, tenant, tenant.prefix(), function, due_at, to_json(payload)?])
        .await
        .map(drop)
}

pub(super) async fn release<P: TaskPayload>(
    transaction: &mut Transaction,
    task: &Task<P>,
    payload: &P,
    due_at: DateTime<Utc>,
) -> Result<()> {
    let sql = "UPDATE tasks SET holder = '', due_at = $3, data = $4 WHERE id = $1 AND holder = $2";
    transaction.execute(sql, args![task.id, task.holder, due_at, to_json(payload)?]).await.map(drop)
}

pub(super) async fn delete(transaction: &mut Transaction, id: Uuid) -> Result<()> {
    transaction.execute("DELETE FROM tasks WHERE id = $1", args![id]).await.map(drop)
}
