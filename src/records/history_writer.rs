//! Writes history behind the calls, so that the database's health never shows in one, and keeps it within bounds.

use std::time::Duration;

use chrono::SubsecRound;
use sqlx::AssertSqlSafe;
use uuid::Uuid;

use super::backlog::{Batch, Calls};
use super::{Entry, LastRun, Records, functions::enrol, retention::note_answers};
use crate::auth::Tenant;
use crate::error::{Code, Error, Result};
use crate::metrics::METRICS;
use crate::sql::{Transaction, args, to_json};

const PAUSE: Duration = Duration::from_millis(200);
/// While entries push each other out or cannot be stored, waiting longer saves work.
const CONGESTED_PAUSE: Duration = Duration::from_secs(3);
const ROWS_PER_INSERT: usize = 50;

impl Records {
    /// Never blocks and never fails: an entry for which there is no room is counted and dropped.
    pub fn record(&self, entry: Entry) {
        self.0.backlog.lock().push(entry);
    }

    /// Writes what waits, as far as the database lets it.
    pub async fn flush(&self) {
        // A batch that is being written is no longer in the backlog, and a shutdown must wait for it too.
        let _turn = self.0.flushing.lock().await;
        let tenants = self.0.backlog.lock().tenants();
        for tenant in tenants {
            if self.catch_up(&tenant).await.is_err() {
                break;
            }
        }
    }

    pub(super) async fn write_history(&self) {
        loop {
            tokio::time::sleep(PAUSE).await;
            if std::mem::take(&mut self.0.backlog.lock().is_congested) {
                tokio::time::sleep(CONGESTED_PAUSE).await;
                self.0.backlog.lock().is_congested = false;
            }
            self.flush().await;
        }
    }

    /// Writes the tenant's waiting entries. Only an outage is an error: with a full disk, the rest can still be read.
    pub async fn catch_up(&self, tenant: &Tenant) -> Result<()> {
        // Taking the tenant's lock first also waits for a batch that is being written.
        let transaction = self.0.database.begin(tenant.namespace()).await?;
        let Some(batch) = self.0.backlog.lock().take(tenant) else { return transaction.commit().await };
        let mut taken = Taken { records: self, tenant, batch: Some(batch) };
        if let Some(batch) = &taken.batch {
            match self.write_batch(transaction, tenant, batch).await {
                Ok(()) => taken.batch = None,
                Err(error) if error.code == Code::Unreachable => return Err(error),
                Err(error) if error.code == Code::StorageFull => {}
                // Trying again would fail again, and hold up all that follows.
                Err(_) => {
                    METRICS.history_dropped.inc_by(batch.functions.values().flat_map(Calls::iter).count() as u64);
                    taken.batch = None;
                }
            }
        }
        Ok(())
    }

    async fn write_batch(&self, mut transaction: Transaction, tenant: &Tenant, batch: &Batch) -> Result<()> {
        let settings = &self.0.settings;
        for (&id, calls) in &batch.functions {
            if !enrol(&mut transaction, tenant, id).await? {
                continue;
            }
            let entries: Vec<_> = calls.iter().collect();
            for entries in entries.chunks(ROWS_PER_INSERT) {
                insert(&mut transaction, tenant, id, entries).await?;
            }
            note_answers(&mut transaction, &entries).await?;
            let sql = "DELETE FROM invocations WHERE namespace = $1 AND function_id = $2
                       AND (ended_at, id) <= (
                           SELECT ended_at, id FROM invocations WHERE namespace = $1 AND function_id = $2
                           ORDER BY ended_at DESC, id DESC LIMIT 1 OFFSET $3)
                       AND id NOT IN (
                           SELECT id FROM invocations WHERE namespace = $1 AND function_id = $2 AND failed = 1
                           ORDER BY ended_at DESC, id DESC LIMIT $4)";
            transaction.execute(sql, args![tenant, id, settings.calls_kept, settings.failures_kept]).await?;
            measure(&mut transaction, tenant, id).await?;
            for (&trigger, entry) in &batch.last_runs {
                if entry.function == id {
                    note_last_run(&mut transaction, trigger, entry).await?;
                }
            }
        }
        trim_to(&mut transaction, tenant, settings.history_bytes(), settings.failures_kept).await?;
        transaction.commit().await
    }
}

/// A batch on its way to the database. It goes back to the backlog if the write fails or is cancelled.
struct Taken<'a> {
    records: &'a Records,
    tenant: &'a Tenant,
    batch: Option<Batch>,
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        if let Some(batch) = self.batch.take() {
            self.records.0.backlog.lock().put_back(self.tenant, batch);
        }
    }
}

async fn insert(transaction: &mut Transaction, tenant: &Tenant, id: Uuid, entries: &[&Entry]) -> Result<()> {
    let (mut values, mut rows) = (args![tenant, id], Vec::new());
    for entry in entries {
        let [a, b, c, d, e, f] = std::array::from_fn(|column| values.len() + column + 1);
        rows.push(format!("($1, $2, ${a}, ${b}, ${c}, ${d}, ${e}, ${f})"));
        let ended_at = entry.started_at.timestamp_micros().saturating_add(entry.duration.as_micros() as i64);
        let data = to_json(&entry.outline())?;
        let size = (data.len() + entry.logs.len()) as u64;
        values.extend(args![entry.id, ended_at, entry.failed(), size, data, &*entry.logs]);
    }
    let sql = format!("INSERT INTO invocations VALUES {} ON CONFLICT DO NOTHING", rows.join(", "));
    transaction.execute(AssertSqlSafe(sql), values).await.map(drop)
}

/// Notes the size of a function's history, so that a tenant's is quick to add up.
async fn measure(transaction: &mut Transaction, tenant: &Tenant, id: Uuid) -> Result<()> {
    let sql = "UPDATE functions SET history_bytes = (
                   SELECT COALESCE(SUM(size), 0) FROM invocations WHERE namespace = $1 AND function_id = $2)
               WHERE namespace = $1 AND id = $2";
    transaction.execute(sql, args![tenant, id]).await.map(drop)
}

/// The largest history gives up its oldest calls first, so that one function's noise does not erase another's.
/// Its kept failures go last.
async fn trim_to(transaction: &mut Transaction, tenant: &Tenant, limit: u64, failures_kept: u32) -> Result<()> {
    let sql = "SELECT id, history_bytes FROM functions WHERE namespace = $1 AND history_bytes > 0 ORDER BY 2 DESC";
    let sizes: Vec<(String, i64)> = transaction.all(sql, args![tenant]).await?;
    let mut excess = sizes.iter().map(|(_, size)| *size as u64).sum::<u64>().saturating_sub(limit);
    for (id, size) in sizes {
        if excess == 0 {
            break;
        }
        let (id, size): (Uuid, _) = (id.parse().map_err(Error::internal)?, size as u64);
        let sql = "DELETE FROM invocations WHERE namespace = $1 AND function_id = $2 AND id IN (
                       SELECT id FROM (
                           SELECT id, SUM(size) OVER (ORDER BY kept DESC, ended_at DESC, id DESC) AS running_size
                           FROM (
                               SELECT id, size, ended_at, failed = 1 AND ROW_NUMBER() OVER (
                                   PARTITION BY failed ORDER BY ended_at DESC, id DESC) <= $4 AS kept
                               FROM invocations WHERE namespace = $1 AND function_id = $2) AS ranked) AS calls
                       WHERE running_size > $3)";
        transaction.execute(sql, args![tenant, id, size.saturating_sub(excess), failures_kept]).await?;
        measure(transaction, tenant, id).await?;
        excess = excess.saturating_sub(size);
    }
    Ok(())
}

async fn note_last_run(transaction: &mut Transaction, trigger: Uuid, entry: &Entry) -> Result<()> {
    let run = LastRun { started_at: entry.started_at.trunc_subsecs(3), status: entry.status, invocation_id: entry.id };
    let sql = "INSERT INTO last_runs VALUES ($1, $2, $3, $4, $5) ON CONFLICT (namespace, trigger_id) DO UPDATE
               SET function_id = $3, started_at = $4, data = $5 WHERE last_runs.started_at <= $4";
    let values = args![&entry.tenant, trigger, entry.function, entry.started_at, to_json(&run)?];
    transaction.execute(sql, values).await.map(drop)
}
