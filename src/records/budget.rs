//! The budget of the store as a whole. When it is nearly used, what is left is kept for the tenants that have little.

use std::time::{Duration, Instant};

use chrono::Utc;

use super::{files::STORED_BYTES, store::Records};
use crate::auth::Tenant;
use crate::error::{Code, Error, Result};
use crate::metrics::METRICS;
use crate::sql::args;

/// Adding up all files takes too long for every deploy.
const TOTAL_TTL: Duration = Duration::from_secs(5);

impl Records {
    /// `None` is no limit.
    fn budget(&self, total: u64) -> Option<u64> {
        self.0.settings.store_budget.or_else(|| Some(total + self.0.bucket.free_bytes()?))
    }

    /// The bytes of all versions and state, and how many tenants have any.
    pub(super) async fn measure_store(&self) -> Result<(u64, u64)> {
        let sql = "SELECT CAST(COALESCE(SUM(charged_bytes), 0) AS BIGINT), COUNT(DISTINCT namespace) FROM (
                       SELECT namespace, charged_bytes FROM files WHERE discard_at IS NULL OR discard_at > 0
                       UNION ALL SELECT namespace, charged_bytes FROM state_totals WHERE charged_bytes > 0) AS charged";
        let (total, tenants) = self.0.database.first::<(i64, i64)>(sql, args![]).await?.unwrap_or_default();
        *self.0.known_total.lock() = Some((Instant::now(), total as u64));
        METRICS.store_bytes.set(total);
        METRICS.store_budget.set(self.budget(total as u64).unwrap_or_default() as i64);
        Ok((total as u64, tenants as u64))
    }

    /// Whether the tenant may store `more` bytes.
    pub(super) async fn check_budget(&self, tenant: &Tenant, more: u64) -> Result<()> {
        let nearly_all = |total| self.budget(total).map_or(u64::MAX, |budget| budget / 10 * 9);
        if let Some((_, total)) = self.0.known_total.lock().as_mut().filter(|(at, _)| at.elapsed() < TOTAL_TTL)
            && *total + more <= nearly_all(*total)
        {
            *total += more;
            return Ok(());
        }
        let (total, tenants) = self.measure_store().await?;
        let used = self.0.database.number(STORED_BYTES, args![tenant, Utc::now()]).await?;
        let share = nearly_all(total) / (tenants + u64::from(used == 0)).max(1);
        if total + more > self.budget(total).unwrap_or(u64::MAX) {
            return Err(Error::storage_full());
        }
        if total + more > nearly_all(total) && used + more > share {
            let message = format!(
                "the server's store is nearly full, and this tenant would have more than an equal share of it, {share} \
                 bytes; delete functions or state that you no longer need. Nothing was changed"
            );
            return Err(Error::new(Code::StorageFull, message));
        }
        self.0.known_total.lock().iter_mut().for_each(|(_, total)| *total += more);
        Ok(())
    }
}
