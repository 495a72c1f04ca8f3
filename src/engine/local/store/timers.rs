//! How far each time trigger has got, stored so that a restart neither loses a tick nor repeats one.

use std::{collections::HashMap, sync::Arc};

use chrono::{DateTime, TimeDelta, Utc};

use crate::auth::Tenant;
use crate::engine::ticks;
use crate::error::Result;
use crate::sql::{Arg, Database, Transaction, args, time};

/// A clock that is set back by more was wrong, and the times that it showed are not waited for.
const MAX_CLOCK_ROLLBACK: TimeDelta = TimeDelta::hours(3);

#[derive(Clone)]
pub struct TimerState {
    pub cron: String,
    /// When it was given this cron. An `@every` counts from here.
    pub started_at: DateTime<Utc>,
    /// Each tick up to this time has been fired, or reported as missed.
    pub handled_until: DateTime<Utc>,
    /// Whether a call has begun and not ended.
    pub running: bool,
}

impl TimerState {
    pub fn is_ahead_of_clock(&self) -> bool {
        self.handled_until > Utc::now() + MAX_CLOCK_ROLLBACK
    }

    /// The first ticks that have not been handled.
    pub fn ticks(&self, count: usize) -> Vec<DateTime<Utc>> {
        ticks::after(&self.cron, self.started_at, self.handled_until, count)
    }

    /// The same without those that are due already.
    pub fn future_ticks(&self, count: usize) -> Vec<DateTime<Utc>> {
        Self { handled_until: self.handled_until.max(Utc::now()), ..self.clone() }.ticks(count)
    }
}

pub struct TimerTable {
    database: Arc<Database>,
}

impl TimerTable {
    pub fn new(database: Arc<Database>) -> Self {
        Self { database }
    }

    /// By the trigger's name.
    pub async fn list(&self, namespace: &str) -> Result<HashMap<String, TimerState>> {
        self.select("TRUE", args![namespace]).await
    }

    pub async fn get(&self, namespace: &str, name: &str) -> Result<Option<TimerState>> {
        Ok(self.select("name = $2", args![namespace, name]).await?.remove(name))
    }

    async fn select(&self, condition: &'static str, values: Vec<Arg>) -> Result<HashMap<String, TimerState>> {
        let sql = format!(
            "SELECT name, cron, started_at, handled_until, running FROM timers WHERE namespace = $1 AND {condition}"
        );
        let rows: Vec<(String, String, i64, i64, i64)> = self.database.all(sqlx::AssertSqlSafe(sql), values).await?;
        let state = |(name, cron, started_at, handled_until, running): (_, _, _, _, i64)| {
            let (started_at, handled_until) = (time(started_at), time(handled_until));
            (name, TimerState { cron, started_at, handled_until, running: running != 0 })
        };
        Ok(rows.into_iter().map(state).collect())
    }

    /// Changes nothing if the trigger has been given another cron since.
    pub async fn save(&self, tenant: &Tenant, name: &str, state: &TimerState) -> Result<()> {
        let sql = "UPDATE timers SET handled_until = $4, running = $5
                   WHERE namespace = $1 AND name = $2 AND started_at = $3";
        let values = args![tenant, name, state.started_at, state.handled_until, state.running];
        self.database.execute(sql, values).await.map(drop)
    }
}

/// Starts the trigger's schedule now, unless it has this cron already.
pub async fn start(transaction: &mut Transaction, tenant: &Tenant, name: &str, cron: &str) -> Result<()> {
    let sql = "INSERT INTO timers VALUES ($1, $2, $3, $4, $4, 0) ON CONFLICT (namespace, name) DO UPDATE
               SET cron = $3, started_at = $4, handled_until = $4, running = 0 WHERE cron <> $3";
    transaction.execute(sql, args![tenant, name, cron, Utc::now()]).await.map(drop)
}

/// Removes the states of the tenant's deleted triggers.
pub async fn remove_deleted(transaction: &mut Transaction, tenant: &Tenant) -> Result<()> {
    let sql = "DELETE FROM timers WHERE namespace = $1
               AND name NOT IN (SELECT name FROM objects WHERE namespace = $1 AND kind = 'TimeTrigger')";
    transaction.execute(sql, args![tenant]).await.map(drop)
}
