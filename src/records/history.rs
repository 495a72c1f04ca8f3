//! Each function's recent calls. They are written behind the call, so the database's health never shows in one.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;
use utoipa::ToSchema;
use uuid::Uuid;

use super::backlog::{Batch, Calls};
use super::{Page, Records, enrol};
use crate::auth::Tenant;
use crate::error::{Code, Error, Result};
use crate::metrics::METRICS;
use crate::sql::{Row, Transaction, args, from_json, to_json};

const PAUSE: Duration = Duration::from_millis(200);
/// While entries push each other out or cannot be stored, waiting longer saves work.
const CONGESTED_PAUSE: Duration = Duration::from_secs(3);
const ROWS_PER_INSERT: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Invoke,
    Http,
    Cron,
    Job,
}

/// A call that has ended.
#[derive(Clone, Debug)]
pub struct Entry {
    pub id: Uuid,
    pub tenant: Tenant,
    pub function: Uuid,
    pub started_at: DateTime<Utc>,
    pub duration: Duration,
    pub status: u16,
    pub source: Source,
    pub version: Option<u32>,
    pub cold_start: bool,
    pub error: Option<String>,
    pub logs: String,
    pub trigger: Option<Uuid>,
}

/// One call of a function.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Invocation {
    /// The call's `X-Request-Id`.
    pub id: Uuid,
    pub started_at: DateTime<Utc>,
    pub duration_ms: f64,
    pub status: u16,
    pub source: Source,
    pub version: Option<String>,
    pub cold_start: bool,
    pub error: Option<String>,
    /// What the call printed, and its stack trace. Absent from a list of invocations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs: Option<String>,
}

/// A trigger's latest call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LastRun {
    pub started_at: DateTime<Utc>,
    pub status: u16,
    pub invocation_id: Uuid,
}

impl Entry {
    pub(super) fn failed(&self) -> bool {
        self.error.is_some() || self.status >= 500
    }

    fn outline(&self) -> Invocation {
        Invocation {
            id: self.id,
            started_at: self.started_at.trunc_subsecs(3),
            duration_ms: self.duration.as_micros() as f64 / 1000.0,
            status: self.status,
            source: self.source,
            version: self.version.map(|number| number.to_string()),
            cold_start: self.cold_start,
            error: self.error.clone(),
            logs: None,
        }
    }
}

impl Records {
    /// Never blocks and never fails: an entry for which there is no room is counted and dropped.
    pub fn record(&self, entry: Entry) {
        self.0.backlog.lock().push(entry);
    }

    /// The last to end first, without logs.
    pub async fn invocations(&self, tenant: &Tenant, id: Uuid, page: Page) -> Result<Vec<Invocation>> {
        self.page_of_calls("data", tenant, id, page, None).await?.into_iter().map(from_json).collect()
    }

    /// The same with logs. With `after`, the next ones that ended after that call.
    pub async fn logs(&self, tenant: &Tenant, id: Uuid, page: Page, after: Option<Uuid>) -> Result<Vec<Invocation>> {
        self.page_of_calls("data, logs", tenant, id, page, after).await?.into_iter().map(with_logs).collect()
    }

    pub async fn invocation(&self, tenant: &Tenant, id: Uuid, call: Uuid) -> Result<Option<Invocation>> {
        self.catch_up(tenant).await?;
        let sql = "SELECT data, logs FROM invocations WHERE namespace = $1 AND function_id = $2 AND id = $3";
        self.0.database.first(sql, args![tenant, id, call]).await?.map(with_logs).transpose()
    }

    /// Ordered by their end, so that whoever follows a function misses no slow call.
    async fn page_of_calls<T: Row>(
        &self,
        columns: &'static str,
        tenant: &Tenant,
        id: Uuid,
        page: Page,
        after: Option<Uuid>,
    ) -> Result<Vec<T>> {
        let before = page.before("an invocation's id")?;
        let (call, side, order) = match (after, before) {
            (Some(_), Some(_)) => return Err(Error::invalid("give before or after, not both")),
            (Some(call), None) => (call, ">", "ASC"),
            (None, call) => (call.unwrap_or(Uuid::max()), "<", "DESC"),
        };
        // If that call has left the history, an id of ours still says when it began.
        let began = call.get_timestamp().map_or(if call.is_max() { u64::MAX } else { 0 }, |time| {
            let (seconds, nanos) = time.to_unix();
            seconds.saturating_mul(1_000_000).saturating_add(u64::from(nanos / 1000))
        });
        self.catch_up(tenant).await?;
        let calls = "FROM invocations WHERE namespace = $1 AND function_id = $2";
        let its_end = format!("COALESCE((SELECT ended_at {calls} AND id = $3), $4)");
        let sql = format!(
            "SELECT {columns} {calls} AND (ended_at, id) {side} ({its_end}, $3)
             ORDER BY ended_at {order}, id {order} LIMIT $5"
        );
        let mut rows = self.0.database.all(AssertSqlSafe(sql), args![tenant, id, call, began, page.limit]).await?;
        if after.is_some() {
            rows.reverse();
        }
        Ok(rows)
    }

    pub async fn forget_last_run(&self, tenant: &Tenant, trigger: Uuid) -> Result<()> {
        let sql = "DELETE FROM last_runs WHERE namespace = $1 AND trigger_id = $2";
        self.0.database.execute(sql, args![tenant, trigger]).await.map(drop)
    }

    /// By the trigger's id.
    pub async fn last_runs(&self, tenant: &Tenant) -> Result<HashMap<Uuid, LastRun>> {
        self.catch_up(tenant).await?;
        let sql = "SELECT trigger_id, data FROM last_runs WHERE namespace = $1";
        let rows: Vec<(String, String)> = self.0.database.all(sql, args![tenant]).await?;
        rows.into_iter().map(|(trigger, data)| Ok((trigger.parse().unwrap_or_default(), from_json((data,))?))).collect()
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
    async fn catch_up(&self, tenant: &Tenant) -> Result<()> {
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
            let sql = "DELETE FROM invocations WHERE namespace = $1 AND function_id = $2
                       AND (ended_at, id) <= (
                           SELECT ended_at, id FROM invocations WHERE namespace = $1 AND function_id = $2
                           ORDER BY ended_at DESC, id DESC LIMIT 1 OFFSET $3)
                       AND id NOT IN (
                           SELECT id FROM invocations WHERE namespace = $1 AND function_id = $2 AND failed = 1
                           ORDER BY ended_at DESC, id DESC LIMIT $4)";
            transaction.execute(sql, args![tenant, id, settings.calls_kept, settings.failures_kept]).await?;
            for (&trigger, entry) in &batch.last_runs {
                if entry.function == id {
                    note_last_run(&mut transaction, trigger, entry).await?;
                }
            }
        }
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
        let [a, b, c, d, e] = std::array::from_fn(|column| values.len() + column + 1);
        rows.push(format!("($1, $2, ${a}, ${b}, ${c}, ${d}, ${e})"));
        let ended_at = entry.started_at.timestamp_micros().saturating_add(entry.duration.as_micros() as i64);
        values.extend(args![entry.id, ended_at, entry.failed(), to_json(&entry.outline())?, &*entry.logs]);
    }
    let sql = format!("INSERT INTO invocations VALUES {} ON CONFLICT DO NOTHING", rows.join(", "));
    transaction.execute(AssertSqlSafe(sql), values).await.map(drop)
}

async fn note_last_run(transaction: &mut Transaction, trigger: Uuid, entry: &Entry) -> Result<()> {
    let run = LastRun { started_at: entry.started_at.trunc_subsecs(3), status: entry.status, invocation_id: entry.id };
    let sql = "INSERT INTO last_runs VALUES ($1, $2, $3, $4, $5) ON CONFLICT (namespace, trigger_id) DO UPDATE
               SET function_id = $3, started_at = $4, data = $5 WHERE last_runs.started_at <= $4";
    let values = args![&entry.tenant, trigger, entry.function, entry.started_at, to_json(&run)?];
    transaction.execute(sql, values).await.map(drop)
}

fn with_logs((data, logs): (String, String)) -> Result<Invocation> {
    Ok(Invocation { logs: Some(logs), ..from_json((data,))? })
}
