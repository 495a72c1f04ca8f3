//! What one write makes of a key's row. No I/O.

use bytes::Bytes;
use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::rows;
use crate::error::{Code, Error, Result, quoted};
use crate::model::{StateKey, StateTtl};

/// A longer value is no number, so a write does not read it.
pub(super) const MAX_NUMBER_BYTES: u64 = 32;

#[derive(Clone)]
pub struct StateWrite {
    pub key: StateKey,
    pub operation: Operation,
    pub condition: Condition,
}

#[derive(Clone)]
pub enum Operation {
    Put(Bytes, Option<StateTtl>),
    /// The ttl is for a key that this makes, so that adding does not prolong a counter.
    Add(i64, Option<StateTtl>),
    Delete,
}

#[derive(Clone)]
pub enum Condition {
    None,
    Absent,
    Present,
    /// By their ETags.
    OneOf(Vec<String>),
}

/// What a write has left: nothing, after a delete.
#[derive(Default)]
pub struct Written {
    pub etag: String,
    /// The value, if it is a whole number.
    pub number: Option<i64>,
}

pub(super) struct Row {
    pub etag: String,
    pub expires_at: Option<DateTime<Utc>>,
    pub size: u64,
    /// Empty in a row that was read, if it is over [`MAX_NUMBER_BYTES`].
    pub value: Bytes,
}

impl Row {
    /// A random ETag is not used again after a delete or a restore, as a counter would be.
    fn new(value: Bytes, expires_at: Option<DateTime<Utc>>) -> Self {
        Self { etag: Uuid::new_v4().simple().to_string(), expires_at, size: value.len() as u64, value }
    }

    pub fn number(&self) -> Option<i64> {
        let short = (self.size <= MAX_NUMBER_BYTES).then_some(&self.value)?;
        str::from_utf8(short.trim_ascii()).ok()?.parse().ok()
    }
}

impl StateWrite {
    /// The most that it can add to the tenant's stored bytes.
    pub fn max_growth(&self) -> u64 {
        match &self.operation {
            Operation::Put(value, _) => rows::charge(self.key.as_bytes(), value.len() as u64) as u64,
            Operation::Add(..) => rows::charge(self.key.as_bytes(), MAX_NUMBER_BYTES) as u64,
            Operation::Delete => 0,
        }
    }

    /// The row that follows the `stored` one.
    pub(super) fn apply(&self, stored: Option<&Row>, now: DateTime<Utc>) -> Result<Option<Row>> {
        let live = stored.filter(|row| row.expires_at.is_none_or(|end| end > now));
        self.check(live)?;
        let ends = |ttl: &Option<StateTtl>| ttl.map(|ttl| ttl.ends(now));
        Ok(match (&self.operation, live) {
            (Operation::Put(value, ttl), _) => Some(Row::new(value.clone(), ends(ttl))),
            (Operation::Add(amount, ttl), None) => Some(Row::new(amount.to_string().into(), ends(ttl))),
            (Operation::Add(amount, _), Some(row)) => {
                let refusal = |reason| self.refusal(Code::Conflict, reason);
                let number = row.number().ok_or_else(|| refusal("has a value that is no whole number of 64 bits"))?;
                let sum = number.checked_add(*amount).ok_or_else(|| refusal("would overflow its 64 bits"))?;
                Some(Row::new(sum.to_string().into(), row.expires_at))
            }
            (Operation::Delete, Some(_)) => None,
            (Operation::Delete, None) => return Err(no_such_key(&self.key)),
        })
    }

    fn check(&self, live: Option<&Row>) -> Result<()> {
        let reason = match (&self.condition, live) {
            (Condition::Absent, Some(_)) => "exists, and If-None-Match asks that it does not",
            (Condition::Present | Condition::OneOf(_), None) => "does not exist, and If-Match asks that it does",
            (Condition::OneOf(etags), Some(row)) if !etags.contains(&row.etag) => {
                "has changed since the ETag in If-Match was read"
            }
            _ => return Ok(()),
        };
        Err(self.refusal(Code::PreconditionFailed, reason))
    }

    fn refusal(&self, code: Code, reason: &str) -> Error {
        Error::new(code, format!("the state key {} {reason}", quoted(self.key.as_str())))
    }
}

pub(super) fn no_such_key(key: &StateKey) -> Error {
    Error::not_found("state key", key.as_str())
}
