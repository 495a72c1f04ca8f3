//! The keys of a tenant's state, and how long a value lives.

use std::{str::FromStr, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};

use crate::error::{Error, quoted};
use crate::ttl::TEN_YEARS;

const MAX_KEY: usize = 512;
pub const MAX_STATE_VALUE: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StateKey(Arc<str>);

impl StateKey {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl FromStr for StateKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let reason = match text {
            _ if !(1..=MAX_KEY).contains(&text.len()) => format!("must have 1 to {MAX_KEY} bytes"),
            _ if text.contains(char::is_control) => "has a control character".into(),
            "." | ".." => "cannot be used, since clients remove it from a URL".into(),
            _ => return Ok(Self(text.into())),
        };
        Err(Error::invalid(format!("the state key {} {reason}", quoted(text))))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct StateTtl(Duration);

impl StateTtl {
    pub fn ends(self, start: DateTime<Utc>) -> DateTime<Utc> {
        start + self.0
    }
}

impl FromStr for StateTtl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // humantime accepts more than the API does, such as months and fractions.
        let is_plain =
            text.bytes().all(|byte| byte.is_ascii_digit() || b"smhd".contains(&byte)) && !text.contains("ms");
        let parsed = text.parse().ok().map(Duration::from_secs).or_else(|| humantime::parse_duration(text).ok());
        let reason = match parsed.filter(|_| is_plain) {
            None => "must be a whole number of seconds, or such as 30s, 15m, 12h or 2d",
            Some(Duration::ZERO) => "must be more than zero",
            Some(duration) if duration <= TEN_YEARS => return Ok(Self(duration)),
            Some(_) => "is more than ten years",
        };
        Err(Error::invalid(format!("the ttl {} {reason}", quoted(text))))
    }
}
