//! Reading each function's recent calls. `history_writer` writes them.

use std::collections::HashMap;

use sqlx::AssertSqlSafe;
use uuid::Uuid;

use super::call_record::{Invocation, LastRun};
use super::{history_filter::HistoryFilter, page::Page, store::Records};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::model::Cause;
use crate::sql::{Row, args, from_json};

const MAX_CALLEES: u32 = 100;

impl Records {
    /// Without logs. The call that ended last comes first.
    pub async fn invocations(
        &self,
        tenant: &Tenant,
        id: Uuid,
        filter: HistoryFilter,
        page: Page,
    ) -> Result<Vec<Invocation>> {
        let condition = format!("of_worker = 0 AND {}", filter.condition());
        self.page_of_calls("data", &condition, tenant, id, page, None).await?.into_iter().map(without_logs).collect()
    }

    /// The same with logs, and with the workers' own output. With `after`, the next ones that ended after that call.
    pub async fn logs(
        &self,
        tenant: &Tenant,
        id: Uuid,
        filter: HistoryFilter,
        page: Page,
        after: Option<Uuid>,
    ) -> Result<Vec<Invocation>> {
        let rows = self.page_of_calls("data, logs", &filter.condition(), tenant, id, page, after).await?;
        rows.into_iter().map(with_logs).collect()
    }

    /// From history, or else a trigger's copy of its last run.
    pub async fn invocation(&self, tenant: &Tenant, id: Uuid, call: Uuid) -> Result<Option<Invocation>> {
        self.flush_tenant(tenant).await?;
        let sql = "SELECT data, logs FROM invocations WHERE namespace = $1 AND function_id = $2 AND id = $3";
        if let Some(row) = self.0.database.first(sql, args![tenant, id, call]).await? {
            return with_logs(row).map(Some);
        }
        let sql =
            "SELECT invocation, logs FROM last_runs WHERE namespace = $1 AND function_id = $2 AND invocation_id = $3";
        self.0.database.first(sql, args![tenant, id, call]).await?.map(with_logs).transpose()
    }

    /// The function and the id of the first calls that this one made, as far as they are written.
    pub async fn callees(&self, tenant: &Tenant, call: Uuid) -> Result<Vec<(Uuid, Uuid)>> {
        // The index has only the rows with a caller.
        let sql = "SELECT function_id, id FROM invocations WHERE namespace = $1 AND caller_id = $2 AND caller_id <> ''
                   ORDER BY id LIMIT $3";
        let rows: Vec<(String, String)> = self.0.database.all(sql, args![tenant, call, MAX_CALLEES]).await?;
        Ok(rows.iter().filter_map(|(function, id)| function.parse().ok().zip(id.parse().ok())).collect())
    }

    /// Ordered by their end, so that a client which follows the logs misses no slow call.
    async fn page_of_calls<T: Row>(
        &self,
        columns: &'static str,
        condition: &str,
        tenant: &Tenant,
        id: Uuid,
        page: Page,
        after: Option<Uuid>,
    ) -> Result<Vec<T>> {
        let before = page.before("an invocation's id")?;
        let (call, comparison, order) = match (after, before) {
            (Some(_), Some(_)) => return Err(Error::invalid("give before or after, not both")),
            (Some(call), None) => (call, ">", "ASC"),
            (None, call) => (call.unwrap_or(Uuid::max()), "<", "DESC"),
        };
        // If that call has left the history, its UUIDv7 still says when it began.
        let began = call.get_timestamp().map_or(if call.is_max() { u64::MAX } else { 0 }, |time| {
            let (seconds, nanos) = time.to_unix();
            seconds.saturating_mul(1_000_000).saturating_add(u64::from(nanos / 1000))
        });
        self.flush_tenant(tenant).await?;
        let calls = "FROM invocations WHERE namespace = $1 AND function_id = $2";
        let cursor_end = format!("COALESCE((SELECT ended_at {calls} AND id = $3), $4)");
        let sql = format!(
            "SELECT {columns} {calls} AND {condition} AND (ended_at, id) {comparison} ({cursor_end}, $3)
             ORDER BY ended_at {order}, id {order} LIMIT $5"
        );
        let mut rows = self.0.database.all(AssertSqlSafe(sql), args![tenant, id, call, began, page.limit]).await?;
        if after.is_some() {
            rows.reverse();
        }
        Ok(rows)
    }

    pub async fn delete_last_run(&self, tenant: &Tenant, trigger: Uuid) -> Result<()> {
        let sql = "DELETE FROM last_runs WHERE namespace = $1 AND trigger_id = $2";
        self.0.database.execute(sql, args![tenant, trigger]).await.map(drop)
    }

    /// By the trigger's id, each with its function's id in place of the name.
    pub async fn last_runs(&self, tenant: &Tenant, triggers: &[Uuid]) -> Result<HashMap<Uuid, (Uuid, LastRun)>> {
        self.flush_tenant(tenant).await?;
        let ids = triggers.iter().map(Uuid::to_string).collect::<Vec<_>>().join("', '");
        let sql = format!(
            "SELECT trigger_id, function_id, data FROM last_runs WHERE namespace = $1 AND trigger_id IN ('{ids}')"
        );
        let rows: Vec<(String, String, String)> = self.0.database.all(sqlx::AssertSqlSafe(sql), args![tenant]).await?;
        let id = |text: String| text.parse::<Uuid>().unwrap_or_default();
        rows.into_iter()
            .map(|(trigger, function, data)| Ok((id(trigger), (id(function), from_json((data,))?))))
            .collect()
    }
}

fn without_logs(row: (String,)) -> Result<Invocation> {
    let call: Invocation = from_json(row)?;
    // Rows that 0.1.0 wrote do not have these fields.
    let error = call.error.as_deref();
    Ok(Invocation { failed: call.source.has_failed(call.status, error), cause: Cause::of(error), ..call })
}

pub(super) fn with_logs((data, logs): (String, String)) -> Result<Invocation> {
    Ok(Invocation { logs: Some(logs), ..without_logs((data,))? })
}
