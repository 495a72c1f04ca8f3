//! Each function's recent calls, and reading them. `history_writer` puts them there.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Page, Records};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::sql::{Row, args, from_json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = Source)]
pub enum CallSource {
    Invoke,
    Http,
    Cron,
    Job,
}

impl CallSource {
    /// The one rule for whether a call failed: a 5xx, for a job a 4xx too, or an `error` such as a crash or a timeout.
    pub fn has_failed(self, status: u16, error: Option<&str>) -> bool {
        error.is_some() || status >= if self == Self::Job { 400 } else { 500 }
    }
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
    pub source: CallSource,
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
    pub source: CallSource,
    pub version: Option<String>,
    pub cold_start: bool,
    /// It gave a 5xx, timed out, crashed or did not run. A job's attempt also fails on a 4xx.
    #[serde(default)]
    pub failed: bool,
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
    pub fn failed(&self) -> bool {
        self.source.has_failed(self.status, self.error.as_deref())
    }

    pub(super) fn outline(&self) -> Invocation {
        Invocation {
            id: self.id,
            started_at: self.started_at.trunc_subsecs(3),
            duration_ms: self.duration.as_micros() as f64 / 1000.0,
            status: self.status,
            source: self.source,
            version: self.version.map(|number| number.to_string()),
            cold_start: self.cold_start,
            failed: self.failed(),
            error: self.error.clone(),
            logs: None,
        }
    }
}

impl Records {
    /// The last to end first, without logs.
    pub async fn invocations(&self, tenant: &Tenant, id: Uuid, page: Page) -> Result<Vec<Invocation>> {
        self.page_of_calls("data", tenant, id, page, None).await?.into_iter().map(without_logs).collect()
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
}

fn without_logs(row: (String,)) -> Result<Invocation> {
    let call: Invocation = from_json(row)?;
    // Entries that 0.1.0 wrote do not have the field.
    Ok(Invocation { failed: call.source.has_failed(call.status, call.error.as_deref()), ..call })
}

fn with_logs((data, logs): (String, String)) -> Result<Invocation> {
    Ok(Invocation { logs: Some(logs), ..without_logs((data,))? })
}
