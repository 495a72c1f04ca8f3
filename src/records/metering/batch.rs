//! Counts that are stored together, once. A batch is also a stored format, in `usage.json`.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;
use uuid::Uuid;

use super::period::Period;
use crate::auth::Tenant;
use crate::error::Result;
use crate::sql::{Database, ROWS_PER_STATEMENT, Transaction, args, placeholders};

/// Orders batches and the deletions of tenants.
const LOCK: &str = "usage";
/// A function's code can invent agents. Beyond this many of a tenant's, none is remembered.
const MAX_AGENTS: u64 = 10_000;
/// A function's code can inflate its owner's counts too. An overflow would fail the batch, with every tenant's in it.
const MAX_COUNT: u64 = 1 << 53;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub calls: u64,
    pub failures: u64,
    pub call_micros: u64,
    /// Memory in MB, times milliseconds in which a process had a call.
    pub mb_millis: u64,
    pub bytes_sent: u64,
    pub build_micros: u64,
}

impl Counts {
    pub fn busy(memory_mb: u32, micros: u64) -> Self {
        Self { mb_millis: micros.saturating_mul(memory_mb.into()).saturating_add(500) / 1000, ..Self::default() }
    }

    pub fn add(&mut self, more: Self) {
        self.calls += more.calls;
        self.failures += more.failures;
        self.call_micros += more.call_micros;
        self.mb_millis = self.mb_millis.saturating_add(more.mb_millis);
        self.bytes_sent += more.bytes_sent;
        self.build_micros += more.build_micros;
    }
}

/// One function's use in the hour or other period that starts `at`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub at: DateTime<Utc>,
    pub namespace: String,
    pub function: String,
    pub function_id: Uuid,
}

/// A stretch of the clock of an agent's busy time, in microseconds. The clock runs only during calls, so all that lies
/// between two stretches was busy too.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stretch {
    pub memory_mb: u32,
    pub from: u64,
    pub to: u64,
}

impl Stretch {
    pub fn extend(&mut self, other: Self) {
        (self.from, self.to) = (self.from.min(other.from), self.to.max(other.to));
    }
}

#[derive(Serialize, Deserialize)]
pub struct Batch {
    pub writer: Uuid,
    /// A writer stores its batches in this order.
    pub number: u64,
    pub since: DateTime<Utc>,
    #[serde(with = "pairs")]
    pub counts: BTreeMap<Key, Counts>,
    /// By the agent's id too.
    #[serde(with = "pairs")]
    pub stretches: BTreeMap<(Key, Uuid), Stretch>,
}

impl Batch {
    /// It can be repeated, so a commit whose answer was lost counts nothing twice.
    pub async fn store(&self, database: &Database) -> Result<()> {
        let mut transaction = database.begin(LOCK).await?;
        let sql = "INSERT INTO usage_writers VALUES ($1, $2, $3)
                   ON CONFLICT (id) DO UPDATE SET batch = $2, written_at = $3 WHERE usage_writers.batch < $2";
        if transaction.execute(sql, args![self.writer, self.number, Utc::now()]).await? > 0 {
            let mut counts = self.counts.clone();
            for ((key, agent), stretch) in &self.stretches {
                let micros = uncounted(&mut transaction, &key.namespace, *agent, *stretch).await?;
                counts.entry(key.clone()).or_default().add(Counts::busy(stretch.memory_mb, micros));
            }
            let closed = closed_at(&mut transaction, counts.keys().map(|key| key.function_id).collect()).await?;
            for period in Period::ALL {
                add(&mut transaction, period, &counts, &closed).await?;
            }
        }
        transaction.commit().await
    }
}

/// Hides what is stored of the tenant's functions from now on from the namespace's next owner. Their calls may still be
/// running, or wait in another replica's batch.
pub async fn close_functions(database: &Database, tenant: &Tenant) -> Result<()> {
    let mut transaction = database.begin(LOCK).await?;
    let sql = "INSERT INTO usage_closed_functions SELECT id, $2 FROM functions WHERE namespace = $1
               ON CONFLICT DO NOTHING";
    transaction.execute(sql, args![tenant, Utc::now()]).await?;
    transaction.commit().await
}

/// By id, for those of the functions whose tenant has been deleted.
async fn closed_at(transaction: &mut Transaction, functions: Vec<Uuid>) -> Result<BTreeMap<String, i64>> {
    let mut closed = BTreeMap::new();
    for ids in functions.chunks(ROWS_PER_STATEMENT) {
        let sql =
            format!("SELECT id, closed_at FROM usage_closed_functions WHERE id IN {}", placeholders(1, ids.len()));
        let values = ids.iter().map(|id| (*id).into()).collect();
        closed.extend(transaction.all::<(String, i64)>(AssertSqlSafe(sql), values).await?);
    }
    Ok(closed)
}

/// How much this stretch adds to what is counted of that agent. From now on it is counted.
async fn uncounted(transaction: &mut Transaction, namespace: &str, agent: Uuid, mut stretch: Stretch) -> Result<u64> {
    let sql = "SELECT from_micros, to_micros FROM usage_agents WHERE namespace = $1 AND id = $2";
    let counted = match transaction.first::<(i64, i64)>(sql, args![namespace, agent]).await? {
        Some((from, to)) => {
            stretch.extend(Stretch { from: from as u64, to: to as u64, ..stretch });
            (to - from) as u64
        }
        None => {
            let sql = "SELECT COUNT(*) FROM usage_agents WHERE namespace = $1";
            if transaction.number(sql, args![namespace]).await? >= MAX_AGENTS {
                return Ok(stretch.to - stretch.from);
            }
            0
        }
    };
    let sql = "INSERT INTO usage_agents VALUES ($1, $2, $3, $4, $5)
               ON CONFLICT (namespace, id) DO UPDATE SET from_micros = $3, to_micros = $4, written_at = $5";
    transaction.execute(sql, args![namespace, agent, stretch.from, stretch.to, Utc::now()]).await?;
    Ok(stretch.to - stretch.from - counted)
}

async fn add(
    transaction: &mut Transaction,
    period: Period,
    hours: &BTreeMap<Key, Counts>,
    closed: &BTreeMap<String, i64>,
) -> Result<()> {
    let mut sums = BTreeMap::<_, Counts>::new();
    for (Key { at, namespace, function, function_id }, counts) in hours {
        let closed_at = closed.get(&function_id.to_string()).copied().unwrap_or_default();
        sums.entry((period.start_of(*at), namespace.as_str(), function.as_str(), closed_at)).or_default().add(*counts);
    }
    let added = ["calls", "failures", "call_micros", "mb_millis", "bytes_sent", "build_micros"];
    let update = |column| {
        let sum = format!("usage_counts.{column} + excluded.{column}");
        format!("{column} = CASE WHEN {sum} < {MAX_COUNT} THEN {sum} ELSE {MAX_COUNT} END")
    };
    let updates = added.map(update).join(", ");
    for rows in Vec::from_iter(sums).chunks(ROWS_PER_STATEMENT) {
        let sql = format!(
            "INSERT INTO usage_counts (period, starts_at, namespace, function_name, closed_at, {}) VALUES {}
             ON CONFLICT (period, starts_at, namespace, function_name, closed_at) DO UPDATE SET {updates}",
            added.join(", "),
            placeholders(rows.len(), 5 + added.len()),
        );
        let values = rows.iter().flat_map(|&((at, namespace, function, closed_at), counts)| {
            let Counts { calls, failures, call_micros, mb_millis, bytes_sent, build_micros } = counts;
            let key = args![period.as_str(), at, namespace, function, closed_at];
            let counts = [calls, failures, call_micros, mb_millis, bytes_sent, build_micros];
            key.into_iter().chain(counts.map(|count| count.min(MAX_COUNT).into()))
        });
        transaction.execute(AssertSqlSafe(sql), values.collect()).await?;
    }
    Ok(())
}

/// A map as a list of pairs, since JSON's keys are text.
mod pairs {
    use super::*;

    pub fn serialize<K: Serialize, V: Serialize, S: serde::Serializer>(
        map: &BTreeMap<K, V>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_seq(map)
    }

    pub fn deserialize<'de, K, V, D>(from: D) -> Result<BTreeMap<K, V>, D::Error>
    where
        K: Deserialize<'de> + Ord,
        V: Deserialize<'de>,
        D: serde::Deserializer<'de>,
    {
        Vec::<(K, V)>::deserialize(from).map(BTreeMap::from_iter)
    }
}
