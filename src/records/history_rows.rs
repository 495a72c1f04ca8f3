//! Adding rows to history, and keeping the sum of their sizes.

use sqlx::AssertSqlSafe;
use uuid::Uuid;

use super::call_record::{CallRecord, CallSource};
use crate::auth::Tenant;
use crate::error::Result;
use crate::sql::{Transaction, args, to_json};

pub(super) async fn insert(
    transaction: &mut Transaction,
    tenant: &Tenant,
    id: Uuid,
    records: &[&CallRecord],
) -> Result<()> {
    let (mut values, mut rows) = (args![tenant, id], Vec::new());
    for record in records {
        let [a, b, c, d, e, f, g, h] = std::array::from_fn(|column| values.len() + column + 1);
        rows.push(format!("($1, $2, ${a}, ${b}, ${c}, ${d}, ${e}, ${f}, ${g}, ${h})"));
        let ended_at = record.started_at.timestamp_micros().saturating_add(record.duration.as_micros() as i64);
        let data = to_json(&record.to_invocation())?;
        let size = (data.len() + record.logs.len()) as u64;
        let caller = record.caller.as_ref().and_then(|caller| caller.invocation_id);
        values.extend(args![
            record.id,
            ended_at,
            record.failed(),
            size,
            data,
            &*record.logs,
            record.source == CallSource::Worker,
            caller.map(|id| id.to_string()).unwrap_or_default()
        ]);
    }
    let sql = format!("INSERT INTO invocations VALUES {} ON CONFLICT DO NOTHING", rows.join(", "));
    transaction.execute(AssertSqlSafe(sql), values).await.map(drop)
}

/// Stores the size of a function's history, so that a tenant's is quick to add up.
pub(super) async fn update_history_bytes(transaction: &mut Transaction, tenant: &Tenant, id: Uuid) -> Result<()> {
    let sql = "UPDATE functions SET history_bytes = (
                   SELECT COALESCE(SUM(size), 0) FROM invocations WHERE namespace = $1 AND function_id = $2)
               WHERE namespace = $1 AND id = $2";
    transaction.execute(sql, args![tenant, id]).await.map(drop)
}

pub(super) const HISTORY_BYTES: &str =
    "SELECT CAST(COALESCE(SUM(history_bytes), 0) AS BIGINT) FROM functions WHERE namespace = $1 AND history_bytes > 0";
