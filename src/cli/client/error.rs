//! The server's error responses, with advice for the user.

use std::{fmt, time::Duration};

use anyhow::Result;

use crate::error::Code;
use crate::wire::ErrorBody;

/// A longer `Retry-After` is reported, not waited for.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct ApiError {
    code: String,
    message: String,
    retry_after: Option<Duration>,
}

impl ApiError {
    pub fn new(ErrorBody { error, code, log, .. }: ErrorBody, retry_after: Option<Duration>) -> Self {
        let message = match log {
            Some(log) if code == Code::BuildFailed.as_str() => build_failure(&log),
            Some(trace) if code == Code::LoadFailed.as_str() => format!("{error}\n{trace}").trim_end().into(),
            _ => error,
        };
        Self { code, message, retry_after }
    }
}

/// Whether the server refused with this code.
pub fn has_code(code: Code, error: &anyhow::Error) -> bool {
    error.downcast_ref::<ApiError>().is_some_and(|error| error.code == code.as_str())
}

/// How long to wait before trying again, if the error is a brief rate limit.
pub fn retry_delay(error: &anyhow::Error) -> Option<Duration> {
    let delay = error.downcast_ref::<ApiError>()?.retry_after?;
    (has_code(Code::RateLimited, error) && delay <= MAX_RETRY_DELAY).then_some(delay)
}

/// Turns a 404 into `None`.
pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if has_code(Code::NotFound, &error) => Ok(None),
        other => other.map(Some),
    }
}

pub fn build_failure(log: &str) -> String {
    format!("the build failed, so what runs is unchanged:\n{}", log.trim_end())
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is = |code: Code| self.code == code.as_str();
        let advice = match self.message.split(' ').next() {
            _ if is(Code::Unauthorized) && self.message.contains("not the operator's") => "\nCheck --admin-token.",
            _ if is(Code::Suspended) => "\nYou can still read and export. Ask the server's operator.",
            _ if is(Code::Unauthorized) => {
                "\nSign in with `fission-console login`, or check --token and CONSOLE_TOKEN."
            }
            _ if is(Code::LoadFailed) => "\nWhat runs is unchanged. To go ahead all the same, give --no-check.",
            _ if is(Code::QuotaExceeded) => "\nDelete what you no longer need, or ask the server's operator for more.",
            _ if is(Code::Unreachable) || is(Code::LanguageUnavailable) => {
                "\n`fission-console doctor` shows what is wrong."
            }
            _ if is(Code::Timeout) => "\nSee `fission-console logs NAME`, or allow more with `set NAME --timeout`.",
            Some("function") if is(Code::NotFound) => "\n`fission-console list` shows your functions.",
            Some("version") if is(Code::NotFound) => "\n`fission-console versions NAME` shows those that are kept.",
            Some("job") if is(Code::NotFound) => "\n`fission-console jobs list` shows your jobs.",
            Some("key") if is(Code::NotFound) => "\n`fission-console keys list` shows your keys.",
            Some("state") if is(Code::NotFound) => "\n`fission-console kv list` shows the keys of your state.",
            Some("time") if is(Code::NotFound) => "\n`fission-console schedule list` shows your schedules.",
            _ => "",
        };
        write!(f, "{}{advice}", self.message)
    }
}

impl std::error::Error for ApiError {}
