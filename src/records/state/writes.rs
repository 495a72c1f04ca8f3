//! Writing a batch in one transaction: its keys' rows are read, each write is applied in turn, and the outcome is stored.

use std::collections::BTreeMap;

use chrono::Utc;
use futures_util::future::BoxFuture;
use sqlx::AssertSqlSafe;

use super::batches::{Answers, Request};
use super::change::{MAX_NUMBER_BYTES, Row, StateWrite, Written};
use super::rows;
use crate::auth::Tenant;
use crate::error::{Code, Error, Result};
use crate::records::{Records, files::STORED_BYTES};
use crate::sql::{ROWS_PER_STATEMENT, Transaction, args, placeholders, time};

impl Request for StateWrite {
    type Answer = Written;

    /// Four of the largest values, or a thousand small ones.
    const BATCH_WEIGHT: usize = 4 << 20;

    fn weight(&self) -> usize {
        (self.max_growth() as usize).max(4 << 10)
    }

    fn run<'a>(records: &'a Records, tenant: &'a Tenant, batch: &'a [Self]) -> BoxFuture<'a, Answers<Self>> {
        Box::pin(records.write_batch(tenant, batch))
    }
}

/// One key of a batch.
#[derive(Default)]
struct Slot {
    row: Option<Row>,
    is_changed: bool,
}

type Slots = BTreeMap<Vec<u8>, Slot>;

impl Records {
    /// Lets the tenant's state grow, until the tenant is deleted.
    pub async fn open_state(&self, tenant: &Tenant) -> Result<()> {
        let sql = "INSERT INTO state_totals VALUES ($1, 0) ON CONFLICT DO NOTHING";
        self.0.database.execute(sql, args![tenant]).await.map(drop)
    }

    async fn write_batch(&self, tenant: &Tenant, batch: &[StateWrite]) -> Answers<StateWrite> {
        // It may need a connection of its own, so it comes before the transaction.
        let budget = match self.check_budget(tenant, batch.iter().map(StateWrite::max_growth).sum()).await {
            Err(error) if error.code != Code::StorageFull => return Err(error),
            budget => budget,
        };
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        let mut slots = read_slots(&mut transaction, tenant, batch).await?;
        let (now, mut answers) = (Utc::now(), Vec::with_capacity(batch.len()));
        let (mut grown, mut known_room) = (0, None);
        for write in batch {
            let key = write.key.as_bytes();
            let slot = slots.get_mut(key).expect("each key of the batch has a slot");
            let new = match write.apply(slot.row.as_ref(), now) {
                Ok(new) => new,
                Err(refusal) => {
                    answers.push(Err(refusal));
                    continue;
                }
            };
            let growth = charge(key, new.as_ref()) - charge(key, slot.row.as_ref());
            if growth > 0 {
                if known_room.is_none() {
                    known_room = Some(self.room(&mut transaction, tenant).await?);
                }
                let refusal = match known_room.flatten() {
                    None => Some(Error::tenant_removed()),
                    Some(room) if grown + growth > room => Some(self.quota_exceeded(tenant)),
                    Some(_) => budget.clone().err(),
                };
                if let Some(refusal) = refusal {
                    answers.push(Err(refusal));
                    continue;
                }
            }
            grown += growth;
            let written = new.as_ref().map(|row| Written { etag: row.etag.clone(), number: row.number() });
            answers.push(Ok(written.unwrap_or_default()));
            *slot = Slot { row: new, is_changed: true };
        }
        write_slots(&mut transaction, tenant, &slots).await?;
        rows::add_to_total(&mut transaction, tenant.namespace(), grown).await?;
        transaction.commit().await?;
        Ok(answers)
    }

    /// How many more bytes the tenant may store. `None` if its state is not open.
    async fn room(&self, transaction: &mut Transaction, tenant: &Tenant) -> Result<Option<i64>> {
        let sql = format!("SELECT ({STORED_BYTES}) FROM state_totals WHERE namespace = $1");
        let used = transaction.first::<(i64,)>(AssertSqlSafe(sql), args![tenant, Utc::now()]).await?;
        Ok(used.map(|(used,)| i64::try_from(self.version_bytes(tenant)).unwrap_or(i64::MAX) - used))
    }
}

fn charge(key: &[u8], row: Option<&Row>) -> i64 {
    row.map_or(0, |row| rows::charge(key, row.size))
}

/// With the rows that have expired, which count until they are removed.
async fn read_slots(transaction: &mut Transaction, tenant: &Tenant, batch: &[StateWrite]) -> Result<Slots> {
    type Stored = (Vec<u8>, String, Option<i64>, i64, Option<Vec<u8>>);
    let keys = rows::distinct(batch.iter().map(|write| &write.key));
    let mut slots: Slots = keys.iter().map(|key| (key.to_vec(), Slot::default())).collect();
    for keys in keys.chunks(ROWS_PER_STATEMENT) {
        let (of_keys, values) = rows::of_keys(args![tenant, MAX_NUMBER_BYTES], keys);
        let sql = format!(
            "SELECT key, etag, expires_at, size, CASE WHEN size <= $2 THEN value END FROM state WHERE {of_keys}"
        );
        for (key, etag, expires_at, size, value) in transaction.all::<Stored>(AssertSqlSafe(sql), values).await? {
            let (expires_at, value) = (expires_at.map(time), value.unwrap_or_default().into());
            slots.entry(key).or_default().row = Some(Row { etag, expires_at, size: size as u64, value });
        }
    }
    Ok(slots)
}

async fn write_slots(transaction: &mut Transaction, tenant: &Tenant, slots: &Slots) -> Result<()> {
    let (mut stored, mut deleted) = (Vec::new(), Vec::new());
    for (key, slot) in slots {
        match &slot.row {
            _ if !slot.is_changed => {}
            Some(row) => stored.push((key, row)),
            None => deleted.push(key),
        }
    }
    for rows in stored.chunks(ROWS_PER_STATEMENT) {
        let mut values = Vec::new();
        for (key, row) in rows {
            values.extend(args![tenant, &key[..], &*row.etag, row.expires_at, row.size, &row.value[..]]);
        }
        let sql = format!(
            "INSERT INTO state VALUES {} ON CONFLICT (namespace, key) DO UPDATE
             SET etag = excluded.etag, expires_at = excluded.expires_at, size = excluded.size, value = excluded.value",
            placeholders(rows.len(), values.len() / rows.len())
        );
        transaction.execute(AssertSqlSafe(sql), values).await?;
    }
    for keys in deleted.chunks(ROWS_PER_STATEMENT) {
        let (of_keys, values) = rows::of_keys(args![tenant], keys);
        transaction.execute(AssertSqlSafe(format!("DELETE FROM state WHERE {of_keys}")), values).await?;
    }
    Ok(())
}
