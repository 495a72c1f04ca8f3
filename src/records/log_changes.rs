//! What a client needs to follow a function's logs: which entries have changed, and then only those.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;
use utoipa::ToSchema;
use uuid::Uuid;

use super::history::with_logs;
use super::{call_record::Invocation, history_filter::HistoryFilter, store::Records};
use crate::auth::Tenant;
use crate::error::Result;
use crate::sql::{Arg, args, from_json, time};

/// Of running calls in one answer, and of other entries.
pub const MAX_LOG_CHANGES: usize = 2000;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct LogChanges {
    /// The server's, before it looked.
    pub time: DateTime<Utc>,
    /// Running calls, the newest first; and then the entry that ended last.
    pub entries: Vec<LogChange>,
    /// Calls that ended before this time may be missing, since history or this answer is full.
    pub complete_since: Option<DateTime<Utc>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct LogChange {
    pub id: Uuid,
    pub running: bool,
    /// Differs whenever the entry has ended, or has a further line.
    pub revision: String,
}

impl Records {
    /// The entries that have ended or were amended since then.
    pub async fn log_changes(
        &self,
        tenant: &Tenant,
        id: Uuid,
        filter: HistoryFilter,
        since: Option<DateTime<Utc>>,
    ) -> Result<Vec<LogChange>> {
        self.flush_tenant(tenant).await?;
        let since = since.map_or(0, |time| time.timestamp_micros());
        // Few entries are amended, so that time has no column.
        let sql = format!(
            r#"SELECT data, ended_at FROM invocations WHERE namespace = $1 AND function_id = $2 AND {}
               AND (ended_at >= {since} OR data LIKE '%"amended_at":%')
               ORDER BY ended_at DESC, id DESC LIMIT {MAX_LOG_CHANGES}"#,
            filter.condition()
        );
        let mut changes = Vec::new();
        for (data, ended_at) in self.0.database.all::<(String, i64)>(AssertSqlSafe(sql), args![tenant, id]).await? {
            let call: Invocation = from_json((data,))?;
            let amended_at = call.amended_at.map_or(0, |time| time.timestamp_micros());
            if ended_at.max(amended_at) >= since {
                changes.push(LogChange { id: call.id, running: false, revision: amended_at.to_string() });
            }
        }
        Ok(changes)
    }

    /// When the oldest call ended, of as many as history keeps and one answer lists. `None` while it has fewer.
    pub async fn log_complete_since(&self, tenant: &Tenant, id: Uuid) -> Result<Option<DateTime<Utc>>> {
        let sql = "SELECT ended_at FROM invocations WHERE namespace = $1 AND function_id = $2 AND of_worker = 0
                   ORDER BY ended_at DESC, id DESC LIMIT 1 OFFSET $3";
        let newer = self.0.settings.calls_kept.min(MAX_LOG_CHANGES as u32).saturating_sub(1);
        Ok(self.0.database.first(sql, args![tenant, id, newer]).await?.map(|(ended_at,)| time(ended_at)))
    }

    /// Those of `entries` that history has, with their logs.
    pub async fn log_entries(&self, tenant: &Tenant, id: Uuid, entries: &[Uuid]) -> Result<Vec<Invocation>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        self.flush_tenant(tenant).await?;
        let mut values = args![tenant, id];
        values.extend(entries.iter().copied().map(Arg::from));
        let places: Vec<_> = (3..=values.len()).map(|place| format!("${place}")).collect();
        let sql = format!(
            "SELECT data, logs FROM invocations WHERE namespace = $1 AND function_id = $2 AND id IN ({})
             ORDER BY ended_at DESC, id DESC",
            places.join(", ")
        );
        self.0.database.all(AssertSqlSafe(sql), values).await?.into_iter().map(with_logs).collect()
    }
}
