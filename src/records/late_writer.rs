//! Writes late output: into its call's entry, or else as the worker's own.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use foldhash::HashMap;
use sqlx::AssertSqlSafe;
use uuid::Uuid;

use super::call_record::{CallRecord, CallSource, Invocation};
use super::history_rows::{insert, update_history_bytes};
use super::{functions::register_function, late_backlog::Gathered, output::Output};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::sql::{Arg, ROWS_PER_STATEMENT, Transaction, args, from_json, to_json};

/// A worker's entries end at `ended_at`. Each function keeps `kept` of them.
pub(super) async fn write_late_output(
    transaction: &mut Transaction,
    tenant: &Tenant,
    late: &[Gathered],
    ended_at: DateTime<Utc>,
    kept: u32,
) -> Result<()> {
    let mut functions: BTreeMap<Uuid, Vec<&Gathered>> = BTreeMap::new();
    late.iter().for_each(|entry| functions.entry(entry.origin.function).or_default().push(entry));
    for (id, entries) in functions {
        if !register_function(transaction, tenant, id).await? {
            continue;
        }
        let mut versions: BTreeMap<Option<u32>, (DateTime<Utc>, Output)> = BTreeMap::new();
        for entries in entries.chunks(ROWS_PER_STATEMENT) {
            for entry in amend_calls(transaction, tenant, id, entries).await? {
                let (_, output) = versions.entry(entry.origin.version).or_insert((entry.started_at, Output::default()));
                output.append(&entry.output);
            }
        }
        for (version, (started_at, output)) in versions {
            let record = CallRecord {
                id: Uuid::now_v7(),
                tenant: tenant.clone(),
                function: id,
                started_at,
                duration: (ended_at - started_at).to_std().unwrap_or_default(),
                status: 0,
                source: CallSource::Worker,
                version,
                cold_start: false,
                error: output.error,
                logs: output.log.text(),
                trigger: None,
                caller: None,
            };
            insert(transaction, tenant, id, &[&record]).await?;
        }
        let sql = "DELETE FROM invocations WHERE namespace = $1 AND function_id = $2 AND of_worker = 1
                   AND (ended_at, id) <= (
                       SELECT ended_at, id FROM invocations WHERE namespace = $1 AND function_id = $2 AND of_worker = 1
                       ORDER BY ended_at DESC, id DESC LIMIT 1 OFFSET $3)";
        transaction.execute(sql, args![tenant, id, kept]).await?;
        update_history_bytes(transaction, tenant, id).await?;
    }
    Ok(())
}

/// Adds each entry to its call, and returns those that name none of this function's.
async fn amend_calls<'a>(
    transaction: &mut Transaction,
    tenant: &Tenant,
    id: Uuid,
    entries: &[&'a Gathered],
) -> Result<Vec<&'a Gathered>> {
    let mut values = args![tenant, id];
    values.extend(entries.iter().filter_map(|entry| entry.origin.call).map(Arg::from));
    let places: Vec<_> = (3..=values.len()).map(|place| format!("${place}")).collect();
    if places.is_empty() {
        return Ok(entries.to_vec());
    }
    let sql = format!(
        "SELECT data, logs FROM invocations WHERE namespace = $1 AND function_id = $2 AND of_worker = 0 AND id IN ({})",
        places.join(", ")
    );
    let mut calls = HashMap::default();
    for (data, logs) in transaction.all::<(String, String)>(AssertSqlSafe(sql), values).await? {
        let mut call: Invocation = from_json((data,))?;
        let output = Output::new(&logs, call.error.take());
        calls.insert(call.id, (call, output));
    }
    let mut unplaced = Vec::new();
    for &entry in entries {
        match entry.origin.call.and_then(|call| calls.get_mut(&call)) {
            Some((_, output)) => output.append(&entry.output),
            None => unplaced.push(entry),
        }
    }
    for (call, output) in calls.into_values() {
        let logs = output.log.text();
        let failed = call.source.has_failed(call.status, output.error.as_deref());
        let data = to_json(&Invocation { failed, error: output.error, amended_at: Some(Utc::now()), ..call })?;
        let size = (data.len() + logs.len()) as u64;
        let sql = "UPDATE invocations SET failed = $4, size = $5, data = $6, logs = $7
                   WHERE namespace = $1 AND function_id = $2 AND id = $3";
        transaction.execute(sql, args![tenant, id, call.id, failed, size, data, &*logs]).await?;
    }
    Ok(unplaced)
}

/// Deletes the oldest of a tenant's worker output, until this many bytes are free or none is left.
pub(super) async fn evict_worker_output(transaction: &mut Transaction, tenant: &Tenant, bytes: u64) -> Result<()> {
    let sql = "DELETE FROM invocations WHERE namespace = $1 AND of_worker = 1 AND id IN (
                   SELECT id FROM (
                       SELECT id, SUM(size) OVER (ORDER BY ended_at, id) - size AS older_size
                       FROM invocations WHERE namespace = $1 AND of_worker = 1) AS entries
                   WHERE older_size < $2)
               RETURNING function_id";
    let mut functions: Vec<(String,)> = transaction.all(sql, args![tenant, bytes]).await?;
    functions.sort();
    functions.dedup();
    for (id,) in functions {
        update_history_bytes(transaction, tenant, id.parse().map_err(Error::internal)?).await?;
    }
    Ok(())
}
