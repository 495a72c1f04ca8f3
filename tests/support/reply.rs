//! An answer, and checks on it that show the whole answer when they fail.

use std::{fmt, fs, path::PathBuf};

use reqwest::header::HeaderMap;
use serde_json::Value;

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
    pub(super) request: String,
    pub(super) log: Option<PathBuf>,
}

impl Reply {
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert!(self.status == status, "expected {status} from {self:?}");
        self
    }

    /// Checks the status and the API's error shape, and that the message has `cause` in it, in any letter case.
    #[track_caller]
    pub fn expect_error(self, status: u16, cause: &str) -> Self {
        let reply = self.expect(status);
        let body = reply.json();
        let (message, code) = (body["error"].as_str().unwrap_or(""), body["code"].as_str().unwrap_or(""));
        let snake_case = !code.is_empty() && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        let labelled = reply.header("content-type").is_some_and(|kind| kind.starts_with("application/json"));
        assert!(!message.is_empty() && snake_case && labelled, "not the error shape: {reply:?}");
        assert!(message.to_lowercase().contains(&cause.to_lowercase()), "{cause:?} is not named by {reply:?}");
        reply
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_slice(&self.bytes) {
            Ok(value) => value,
            Err(error) => panic!("not JSON ({error}): {self:?}"),
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}\n{:?}\n{:.3000}", self.request, self.status, self.headers, self.text())?;
        if let (500.., Some(Ok(log))) = (self.status, self.log.as_ref().map(fs::read_to_string)) {
            let warnings: Vec<_> = log.lines().filter(|line| line.contains("ERROR") || line.contains("WARN")).collect();
            write!(f, "\nthe server's last warnings:\n{}", warnings[warnings.len().saturating_sub(8)..].join("\n"))?;
        }
        Ok(())
    }
}
