//! Reading what a tenant has, and what an answer holds.

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::{Client, Reply, eventually};

/// For a query of usage.
pub const ALL_TIME: &str = "from=2000-01-01&to=2999-01-01";

impl Client {
    /// The JSON at `path`, which must answer 200.
    pub async fn read(&self, path: &str) -> Value {
        self.get(path).await.expect(200).json()
    }

    /// The sorted names in a list of Kubernetes objects: `functions` or `timetriggers`.
    pub async fn names(&self, path: &str) -> Vec<String> {
        let objects = self.read(path).await;
        let name = |object: &Value| object["metadata"]["name"].as_str().unwrap().to_owned();
        let mut names: Vec<_> = objects.as_array().unwrap().iter().map(name).collect();
        names.sort();
        names
    }

    /// What the call of this function that gave `reply` printed.
    pub async fn log_of(&self, name: &str, reply: &Reply) -> String {
        let path = format!("/v1/functions/{name}/invocations/{}", reply.header("x-request-id").unwrap());
        let entry = async || Some(self.get(&path).await).filter(|entry| entry.status == 200);
        eventually("the call is in history", entry).await.json()["logs"].as_str().unwrap().to_owned()
    }

    /// Its usage in all, also if a month ends during the test.
    pub async fn used(&self) -> Value {
        self.read(&format!("/v1/usage?{ALL_TIME}")).await["total"].take()
    }

    /// How many functions, packages, HTTP triggers and time triggers count against its quota.
    pub async fn usage(&self) -> [u64; 4] {
        let quota = self.read("quota").await;
        ["functions", "packages", "httptriggers", "timetriggers"]
            .map(|kind| number(&quota[format!("count/{kind}.fission.io")]["used"]))
    }
}

/// Checks that `actual` has all that `expected` has. An answer may carry more fields, never fewer.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    fn has(actual: &Value, expected: &Value) -> bool {
        match expected.as_object() {
            Some(fields) => fields.iter().all(|(name, part)| actual.get(name).is_some_and(|found| has(found, part))),
            None => actual == expected,
        }
    }
    assert!(has(actual, &expected), "expected {expected:#}\nwithin {actual:#}");
}

#[track_caller]
pub fn instant(value: &Value) -> DateTime<Utc> {
    let parsed = value.as_str().and_then(|text| DateTime::parse_from_rfc3339(text).ok());
    parsed.unwrap_or_else(|| panic!("not an RFC 3339 time: {value}")).to_utc()
}

/// A count, which Kubernetes writes as text.
#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).unwrap_or_else(|| panic!("not a count: {value}"))
}
