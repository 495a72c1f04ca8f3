//! The rate limits on each tenant's writes, and on the jobs that it starts.

use std::num::NonZeroU32;

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use crate::auth::Tenant;
use crate::error::{Code, Detail, Error, Result};

pub struct WriteLimiter {
    /// What it counts, in the plural.
    noun: &'static str,
    limit: Option<(NonZeroU32, DefaultKeyedRateLimiter<Tenant>)>,
}

impl WriteLimiter {
    /// Past this many tenants, those that have not written lately are evicted.
    const PRUNE_ABOVE: usize = 1000;

    pub fn of_writes(per_second: u32) -> Self {
        Self::new("writes", per_second, per_second)
    }

    /// Webhooks come in bursts, so ten seconds' worth of jobs may come at once.
    pub fn of_jobs(per_second: u32) -> Self {
        Self::new("jobs", per_second, per_second.saturating_mul(10))
    }

    fn new(noun: &'static str, per_second: u32, burst: u32) -> Self {
        let limiter = |(rate, burst)| (rate, RateLimiter::keyed(Quota::per_second(rate).allow_burst(burst)));
        Self { noun, limit: NonZeroU32::new(per_second).zip(NonZeroU32::new(burst)).map(limiter) }
    }

    pub fn check(&self, tenant: &Tenant) -> Result<()> {
        let Some((rate, limiter)) = &self.limit else { return Ok(()) };
        if limiter.len() > Self::PRUNE_ABOVE {
            limiter.retain_recent();
        }
        let error =
            || Error::new(Code::RateLimited, format!("too many {}: the rate limit is {rate} a second", self.noun));
        limiter.check_key(tenant).map_err(|_| error().with(Detail::RetryAfter(1)))
    }
}
