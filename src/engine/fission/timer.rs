//! The leader's timer. It fires only the ticks that no agent has claimed: Fission's timer loses those of its downtime
//! and of a skipped hour, and cannot call a function that has no code. It fires all ticks of a trigger that has an event
//! or retries.

use std::collections::{HashMap, HashSet};
use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use fission_crds::Function;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use url::Url;

use super::cache::{Key, TimerSummary, WatchCache};
use super::lease::Election;
use super::router::COLD_START;
use super::ticks::{Claimant, Ticks};
use super::{api, lifecycle};
use crate::auth::Tenant;
use crate::engine::{Listener, Target, ticks};
use crate::error::{Error, Result};
use crate::translate::annotations;

const INTERVAL: Duration = Duration::from_millis(500);
/// For a trigger that has no agent's report to wait for.
const RETRY_DELAY: Duration = Duration::from_secs(2);
/// Many schedules are due in the same second.
const PARALLEL_CLAIMS: usize = 8;

pub struct Timer {
    cache: Arc<WatchCache>,
    election: Arc<Election>,
    ticks: Arc<Ticks>,
    report_url: Url,
    claims: Semaphore,
}

/// When to look at a trigger again, unless it changes; never, if `None`.
type NextCheck = Option<DateTime<Utc>>;

impl Timer {
    pub fn new(cache: Arc<WatchCache>, election: Arc<Election>, ticks: Arc<Ticks>, report_url: Url) -> Arc<Self> {
        Arc::new(Self { cache, election, ticks, report_url, claims: Semaphore::new(PARALLEL_CLAIMS) })
    }

    pub async fn run(self: &Arc<Self>, listener: &Arc<dyn Listener>) {
        let mut checked: HashMap<Key, (TimerSummary, NextCheck)> = HashMap::new();
        let (mut running, mut tasks, mut led_since) = (HashSet::new(), JoinSet::new(), Instant::now());
        loop {
            sleep(INTERVAL).await;
            while let Some(Ok((key, summary, next))) = tasks.try_join_next() {
                running.remove(&key);
                checked.insert(key, (summary, next));
            }
            if !self.election.is_leader() {
                led_since = Instant::now();
                checked.clear();
                continue;
            }
            let (timers, now) = (self.cache.timers.lock(), Utc::now());
            checked.retain(|key, (summary, next)| timers.get(key) == Some(summary) && next.is_none_or(|at| at > now));
            for (key, summary) in timers.iter().filter(|(key, _)| !checked.contains_key(*key)) {
                // Agents must first have had time to report what they ran while the server or the cluster was down.
                if led_since.elapsed() >= self.ticks.grace(summary.needs_server)
                    && let Some(tenant) = self.cache.tenant(&key.0)
                    && running.insert(key.clone())
                {
                    let (timer, listener, key, summary) =
                        (self.clone(), listener.clone(), key.clone(), summary.clone());
                    tasks.spawn(async move {
                        let next = timer.check(&*listener, &tenant, &key.1, &summary).await;
                        let retry_at = Utc::now() + timer.retry_delay(&summary);
                        (key, summary, next.unwrap_or(Some(retry_at)))
                    });
                }
            }
        }
    }

    async fn check(
        &self,
        listener: &dyn Listener,
        tenant: &Tenant,
        name: &str,
        summary: &TimerSummary,
    ) -> Result<NextCheck> {
        let TimerSummary { function, cron, needs_server, started_at } = summary;
        let grace = self.ticks.grace(*needs_server);
        let check_after = |time| ticks::after(cron, *started_at, time, 1).pop().map(|tick| tick + grace);
        let permit = self.claims.acquire().await;
        let target = listener.target(tenant.namespace(), function).await?.map(|(_, target)| target);
        if !needs_server && !self.is_ours(tenant, function, target.as_ref()).await? {
            return Ok(check_after(Utc::now()));
        }
        // What is due during a shutdown is left for the next leader.
        let Some(_running) = listener.delay_shutdown() else { return Ok(None) };
        let Some(trigger) = self.ticks.trigger(tenant, name, function).await? else {
            return Ok(check_after(Utc::now()));
        };
        if let Some(target) = &target
            && !needs_server
            && !self.claims_ticks(tenant, target).await?
        {
            self.ticks.skip_past(tenant, &trigger).await?;
            return Ok(check_after(Utc::now()));
        }
        let timeout = target.map_or(Duration::ZERO, |target| target.timeout + COLD_START / 2);
        let claim = self.ticks.claim(listener, tenant, &trigger, Claimant::Leader, timeout).await?;
        drop(permit);
        let next = check_after(claim.state.handled_until);
        if let Some(before) = claim.granted {
            let fired = tokio::select! {
                fired = listener.fire(tenant, name) => fired,
                never = self.ticks.renew(tenant, &trigger, timeout) => never,
            };
            self.ticks.release(tenant, &trigger, fired.is_err().then_some(before)).await?;
            return fired.map(|()| next);
        }
        Ok(match claim.state.running_until {
            None => next,
            Some(until) => Some(next.map_or(until, |next| next.min(until)).max(Utc::now() + self.retry_delay(summary))),
        })
    }

    fn retry_delay(&self, summary: &TimerSummary) -> Duration {
        if summary.needs_server { RETRY_DELAY } else { self.ticks.settings.tick_grace }
    }

    /// One with no target has no code yet, or is another tool's container.
    async fn is_ours(&self, tenant: &Tenant, function: &str, target: Option<&Target>) -> Result<bool> {
        if target.is_some() || !api::is_valid_name(function) {
            return Ok(target.is_some_and(|target| target.revision.is_some()));
        }
        let found = self.ticks.cluster.of::<Function>(tenant.namespace()).meta(function).await?;
        Ok(found.is_some_and(|found| annotations::is_managed(&found)))
    }

    /// Only an agent does, and only if it was deployed with the report port's present address.
    async fn claims_ticks(&self, tenant: &Tenant, target: &Target) -> Result<bool> {
        let Some(revision) = target.revision.as_ref().filter(|_| target.agent.is_some()) else { return Ok(false) };
        let config =
            lifecycle::config(&self.ticks.cluster, tenant.namespace(), revision).await?.ok_or_else(Error::no_config)?;
        Ok(config.report.is_some_and(|report| report.url.starts_with(self.report_url.as_str())))
    }
}
