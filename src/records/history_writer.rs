//! Writes history in the background, so that no call waits for the database, and trims it to its limits.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::backlog::{Backlog, Batch, FunctionCalls};
use super::call_record::{CallRecord, LastRun};
use super::history_rows::{HISTORY_BYTES, insert, update_history_bytes};
use super::late_backlog::{Gathered, LateOutput};
use super::late_writer::{evict_worker_output, write_late_output};
use super::{functions::register_function, store::Records};
use crate::auth::Tenant;
use crate::error::{Code, Error, Result};
use crate::metrics::METRICS;
use crate::sql::{ROWS_PER_STATEMENT, Transaction, args, to_json};

const FLUSH_INTERVAL: Duration = Duration::from_millis(200);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(3);

impl Records {
    /// Never blocks and never fails: a record that does not fit in the backlog is counted and dropped.
    pub fn record(&self, record: CallRecord) {
        self.0.backlog.lock().push(record);
    }

    /// Adds output to its call's entry, within about a second. If the function's history has no such call, it is the
    /// worker's own. Never blocks and never fails: output that does not fit in memory is counted and dropped.
    pub fn amend(&self, late: LateOutput) {
        self.0.late_backlog.lock().push(late);
    }

    /// Writes all that is in memory, output that is still gathering included. After an outage, only usage is kept.
    pub async fn flush(&self) {
        // The file comes first, since the database may hang.
        self.save_unwritten_usage(Duration::ZERO).await;
        if self.flush_usage().await.is_err() {
            self.log_unwritten_usage();
        }
        self.save_unwritten_usage(Duration::ZERO).await;
        self.0.late_backlog.lock().is_closing = true;
        self.flush_tenants(Backlog::tenants).await;
        self.0.late_backlog.lock().is_closing = false;
    }

    async fn flush_tenants(&self, chosen: impl FnOnce(&Backlog) -> Vec<Tenant>) {
        // A batch that is being written is no longer in the backlog, and a shutdown must wait for it too.
        let _lock = self.0.flush_lock.lock().await;
        let mut tenants = HashSet::<Tenant>::from_iter(chosen(&self.0.backlog.lock()));
        tenants.extend(self.0.late_backlog.lock().tenants());
        for tenant in tenants {
            if self.flush_tenant(&tenant).await.is_err() {
                break;
            }
        }
    }

    pub(super) async fn write_history(&self) {
        loop {
            tokio::time::sleep(FLUSH_INTERVAL).await;
            if std::mem::take(&mut self.0.backlog.lock().write_has_failed) {
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                self.0.backlog.lock().write_has_failed = false;
            }
            self.flush_tenants(|backlog| backlog.due_tenants(Instant::now())).await;
        }
    }

    /// Writes the tenant's backlog. Only an outage is an error: with a full disk, the rest can still be read.
    pub async fn flush_tenant(&self, tenant: &Tenant) -> Result<()> {
        // Taking the tenant's lock first also waits for a batch that is being written.
        let transaction = self.0.database.begin(tenant.namespace()).await?;
        let late = self.0.late_backlog.lock().take_due(tenant);
        let taken_at = Utc::now();
        let batch = self.0.backlog.lock().take(tenant);
        if batch.is_none() && late.is_empty() {
            return transaction.commit().await;
        }
        let mut guard = BatchGuard { records: self, tenant, batch, late };
        match self.write(transaction, &guard, taken_at).await {
            Ok(()) => {}
            Err(error) if error.code == Code::Unreachable => return Err(error),
            Err(error) if error.code == Code::StorageFull => return Ok(()),
            // Trying again would fail again, and hold up all that follows.
            Err(_) => {
                let calls = guard.batch.iter().flat_map(|batch| batch.functions.values()).flat_map(FunctionCalls::iter);
                METRICS.history_dropped.inc_by((calls.count() + guard.late.len()) as u64);
            }
        }
        (guard.batch, guard.late) = Default::default();
        Ok(())
    }

    /// A worker's output ends at `taken_at`: after the calls written before it, and before those to come. So a client
    /// that follows the logs misses neither.
    async fn write(&self, mut transaction: Transaction, taken: &BatchGuard<'_>, taken_at: DateTime<Utc>) -> Result<()> {
        let (settings, tenant) = (&self.0.settings, taken.tenant);
        if let Some(batch) = &taken.batch {
            self.write_calls(&mut transaction, tenant, batch).await?;
        }
        write_late_output(&mut transaction, tenant, &taken.late, taken_at, settings.calls_kept).await?;
        trim_history(&mut transaction, tenant, self.history_bytes(tenant), settings.failures_kept).await?;
        transaction.commit().await
    }

    async fn write_calls(&self, transaction: &mut Transaction, tenant: &Tenant, batch: &Batch) -> Result<()> {
        let settings = &self.0.settings;
        for (&id, calls) in &batch.functions {
            if !register_function(transaction, tenant, id).await? {
                continue;
            }
            let records: Vec<_> = calls.iter().collect();
            for records in records.chunks(ROWS_PER_STATEMENT) {
                insert(transaction, tenant, id, records).await?;
            }
            update_answered_at(transaction, &records).await?;
            let sql = "DELETE FROM invocations WHERE namespace = $1 AND function_id = $2 AND of_worker = 0
                       AND (ended_at, id) <= (
                           SELECT ended_at, id FROM invocations WHERE namespace = $1 AND function_id = $2
                           AND of_worker = 0 ORDER BY ended_at DESC, id DESC LIMIT 1 OFFSET $3)
                       AND id NOT IN (
                           SELECT id FROM invocations WHERE namespace = $1 AND function_id = $2 AND failed = 1
                           ORDER BY ended_at DESC, id DESC LIMIT $4)";
            transaction.execute(sql, args![tenant, id, settings.calls_kept, settings.failures_kept]).await?;
            update_history_bytes(transaction, tenant, id).await?;
            for (&trigger, record) in &batch.last_runs {
                if record.function == id {
                    save_last_run(transaction, trigger, record).await?;
                }
            }
        }
        Ok(())
    }
}

/// A batch that is being written. It goes back to the backlog if the write fails or is cancelled.
struct BatchGuard<'a> {
    records: &'a Records,
    tenant: &'a Tenant,
    batch: Option<Batch>,
    late: Vec<Gathered>,
}

impl Drop for BatchGuard<'_> {
    fn drop(&mut self) {
        if let Some(batch) = self.batch.take() {
            self.records.0.backlog.lock().put_back(self.tenant, batch);
        }
        if !self.late.is_empty() {
            self.records.0.late_backlog.lock().put_back(self.tenant, std::mem::take(&mut self.late));
        }
    }
}

/// Deletes the workers' output first. Then the oldest calls of the largest history, so that a busy function does not
/// evict another's calls. Kept failures are deleted last.
async fn trim_history(transaction: &mut Transaction, tenant: &Tenant, limit: u64, failures_kept: u32) -> Result<()> {
    let excess = transaction.number(HISTORY_BYTES, args![tenant]).await?.saturating_sub(limit);
    if excess == 0 {
        return Ok(());
    }
    evict_worker_output(transaction, tenant, excess).await?;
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
        update_history_bytes(transaction, tenant, id).await?;
        excess = excess.saturating_sub(size);
    }
    Ok(())
}

/// Stores, for each version, the time of its latest call that did not fail. The calls are one function's.
async fn update_answered_at(transaction: &mut Transaction, records: &[&CallRecord]) -> Result<()> {
    let mut answers: Vec<_> = records.iter().filter(|record| !record.failed()).collect();
    answers.sort_by_key(|record| std::cmp::Reverse((record.version, record.started_at)));
    answers.dedup_by_key(|record| record.version);
    for record in answers {
        let Some(number) = record.version else { continue };
        let sql = "UPDATE versions SET answered_at = $4
                   WHERE namespace = $1 AND function_id = $2 AND number = $3 AND COALESCE(answered_at, 0) < $4";
        transaction.execute(sql, args![&record.tenant, record.function, number, record.started_at]).await?;
    }
    Ok(())
}

async fn save_last_run(transaction: &mut Transaction, trigger: Uuid, record: &CallRecord) -> Result<()> {
    let call = record.to_invocation();
    // The function is stored by its id, and gets its name when it is read.
    let run =
        LastRun { function: String::new(), started_at: call.started_at, status: call.status, invocation_id: call.id };
    let sql = "INSERT INTO last_runs VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (namespace, trigger_id)
               DO UPDATE SET function_id = $3, started_at = $4, data = $5, invocation_id = $6, invocation = $7, logs = $8
               WHERE last_runs.started_at <= $4";
    let mut values = args![&record.tenant, trigger, record.function, record.started_at, to_json(&run)?];
    values.extend(args![call.id, to_json(&call)?, &*record.logs]);
    transaction.execute(sql, values).await.map(drop)
}
