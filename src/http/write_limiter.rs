//! The rate limit on each tenant's writes.

use std::num::NonZeroU32;

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use crate::auth::Tenant;
use crate::error::{Code, Detail, Error, Result};

pub struct WriteLimiter(Option<(NonZeroU32, DefaultKeyedRateLimiter<Tenant>)>);

impl WriteLimiter {
    /// Past this many tenants, those that have not written lately are evicted.
    const PRUNE_ABOVE: usize = 1000;

    pub fn new(per_second: u32) -> Self {
        Self(NonZeroU32::new(per_second).map(|rate| (rate, RateLimiter::keyed(Quota::per_second(rate)))))
    }

    pub fn check(&self, tenant: &Tenant) -> Result<()> {
        let Some((rate, limiter)) = &self.0 else { return Ok(()) };
        if limiter.len() > Self::PRUNE_ABOVE {
            limiter.retain_recent();
        }
        let error = || Error::new(Code::RateLimited, format!("too many writes: the rate limit is {rate} a second"));
        limiter.check_key(tenant).map_err(|_| error().with(Detail::RetryAfter(1)))
    }
}
