//! Which entries of a function's history a list has.

use std::str::FromStr;

use chrono::{DateTime, Utc};

use super::call_record::CallSource;
use crate::error::{Error, Result, quoted};

/// `None` takes any.
#[derive(Clone, Copy, Debug, Default)]
pub struct HistoryFilter {
    /// The call ended at this time or later.
    pub since: Option<DateTime<Utc>>,
    /// The call ended before this time.
    pub until: Option<DateTime<Utc>>,
    pub status: Option<StatusFilter>,
    pub source: Option<CallSource>,
    pub version: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub enum StatusFilter {
    Failed,
    Ok,
    Exactly(u16),
    /// By the first digit.
    Class(u16),
}

impl FromStr for StatusFilter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let word = text.to_ascii_lowercase();
        match (word.as_str(), word.parse::<u16>(), word.strip_suffix("xx").map(str::parse::<u16>)) {
            ("failed", ..) => Ok(Self::Failed),
            ("ok", ..) => Ok(Self::Ok),
            (_, Ok(status @ 100..=999), _) => Ok(Self::Exactly(status)),
            (.., Some(Ok(class @ 1..=5))) => Ok(Self::Class(class)),
            _ => Err(Error::invalid(format!(
                "status must be failed, ok, a status such as 404 or a class such as 5xx, not {}",
                quoted(text)
            ))),
        }
    }
}

impl HistoryFilter {
    /// A running call has no outcome yet, and ends after now.
    pub fn takes_running(&self, source: CallSource, version: Option<u32>) -> bool {
        let now = Utc::now();
        self.status.is_none()
            && self.source.is_none_or(|wanted| wanted == source)
            && (self.version.is_none() || self.version == version)
            && self.since.is_none_or(|since| since <= now)
            && self.until.is_none_or(|until| now < until)
    }

    /// For a query on `invocations`. It holds only numbers and our own words.
    ///
    /// A function's history is short, so the status, source and version are read from `data`, at no cost to writing a call.
    /// An error's text cannot match, since its quotes are escaped there.
    pub(super) fn condition(&self) -> String {
        let status = self.status.map(|status| match status {
            StatusFilter::Failed => "failed = 1".into(),
            StatusFilter::Ok => "failed = 0 AND of_worker = 0".into(),
            StatusFilter::Exactly(status) => format!(r#"data LIKE '%"status":{status},%'"#),
            StatusFilter::Class(digit) => format!(r#"data LIKE '%"status":{digit}__,%'"#),
        });
        let source = self.source.map(|source| match source {
            CallSource::Worker => "of_worker = 1".into(),
            _ => format!(r#"data LIKE '%"source":"{}"%'"#, <&str>::from(source)),
        });
        let version = self.version.map(|number| format!(r#"data LIKE '%"version":"{number}"%'"#));
        let since = self.since.map(|time| format!("ended_at >= {}", time.timestamp_micros()));
        let until = self.until.map(|time| format!("ended_at < {}", time.timestamp_micros()));
        [Some("TRUE".into()), status, source, version, since, until]
            .into_iter()
            .flatten()
            .collect::<Vec<String>>()
            .join(" AND ")
    }
}
