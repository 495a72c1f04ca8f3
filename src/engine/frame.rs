//! The frames of `docs/adapters.md`. A function can write any bytes it likes in place of an answer, so
//! nothing that is read here is trusted.

use std::{borrow::Cow, fmt};

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{Call, HeaderMap, HeaderName, HeaderValue, Response, Target, as_text};
use crate::error::{quoted, size};
use crate::supervisor::{Log, MALFORMED, check_head};

pub const CONTENT_TYPE: &str = "application/vnd.fission-console.frame";

/// The two lengths that a frame starts with.
pub const PREFIX: usize = 8;
/// Room for a full log with every byte escaped, a trace and the headers.
const HEAD_LIMIT: usize = 1 << 20;

#[derive(Debug)]
pub struct Run {
    pub outcome: Outcome,
    pub logs: Log,
    /// Whether the function had to be loaded first.
    pub cold: bool,
}

#[derive(Debug)]
pub enum Outcome {
    Answered(Response),
    /// It threw, could not be loaded, exited or ran out of memory.
    Failed(Failure),
    TimedOut,
    /// The function is no longer as the [`Target`] says, and nothing ran.
    Stale,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub message: String,
    pub trace: String,
}

#[derive(Serialize)]
struct CallHead<'a> {
    id: uuid::Uuid,
    method: &'a str,
    path: &'a str,
    query: &'a str,
    headers: Vec<(&'a str, Cow<'a, str>)>,
    params: Object<'a>,
    timeout_ms: u64,
    max_response_bytes: u64,
    revision: &'a str,
}

struct Object<'a>(&'a [(String, String)]);

impl Serialize for Object<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

/// Appends all of a frame but its body.
pub fn put_head(buffer: &mut Vec<u8>, head: &impl Serialize, body_len: usize) {
    let start = buffer.len();
    buffer.extend([0; PREFIX]);
    serde_json::to_writer(&mut *buffer, head).expect("a head is plain data");
    let head_len = buffer.len() - start - PREFIX;
    buffer[start..][..4].copy_from_slice(&(head_len as u32).to_be_bytes());
    buffer[start + 4..][..4].copy_from_slice(&(body_len as u32).to_be_bytes());
}

/// Appends all of a call's frame but `call.body`.
pub fn put_call_head(buffer: &mut Vec<u8>, target: &Target, call: &Call) {
    let length = (!call.body.is_empty()).then(|| ("content-length", call.body.len().to_string().into()));
    let head = CallHead {
        id: call.id,
        method: &call.method,
        path: &call.path,
        query: &call.query,
        headers: as_text(&call.headers).chain(length).collect(),
        params: Object(&call.params),
        timeout_ms: target.timeout.as_millis() as u64,
        max_response_bytes: call.max_response_bytes,
        revision: target.revision.as_deref().unwrap_or_default(),
    };
    put_head(buffer, &head, call.body.len());
}

pub fn encode_call(target: &Target, call: &Call) -> Vec<u8> {
    let mut frame = Vec::with_capacity(512 + call.body.len());
    put_call_head(&mut frame, target, call);
    frame.extend_from_slice(&call.body);
    frame
}

/// The most that an answer to `call` may take.
pub fn answer_limit(call: &Call) -> u64 {
    call.max_response_bytes.saturating_add((PREFIX + HEAD_LIMIT) as u64)
}

fn lengths(start: &[u8], max_body: u64) -> Result<Option<(usize, usize)>, BadFrame> {
    let Some(prefix) = start.first_chunk::<PREFIX>() else { return Ok(None) };
    let both = u64::from_be_bytes(*prefix);
    match ((both >> 32) as usize, both & u64::from(u32::MAX)) {
        (head, _) if head > HEAD_LIMIT => Err(BadFrame::Malformed),
        (_, body) if body > max_body => Err(BadFrame::TooLarge { limit: max_body }),
        (head, body) => Ok(Some((head, body as usize))),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadFrame {
    Malformed,
    TooLarge { limit: u64 },
}

impl fmt::Display for BadFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed => f.write_str(MALFORMED),
            Self::TooLarge { limit } => write!(f, "the response is over the limit of {}", size(*limit)),
        }
    }
}

impl From<BadFrame> for Outcome {
    fn from(fault: BadFrame) -> Self {
        failed(fault.to_string())
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    status: Option<serde_json::Number>,
    headers: Vec<(String, String)>,
    error: Option<Failure>,
    /// The process must not be used again.
    pub fatal: bool,
    logs: String,
    cold: bool,
    /// As the function says it: check it before acting on it.
    pub pod: Option<String>,
    pub stale: bool,
    #[serde(skip)]
    body: Bytes,
}

impl Answer {
    /// Reads exactly one frame.
    pub fn decode(frame: Bytes, max_body: u64) -> Result<Self, BadFrame> {
        let (head, body) = lengths(&frame, max_body)?.ok_or(BadFrame::Malformed)?;
        if frame.len() != PREFIX + head + body {
            return Err(BadFrame::Malformed);
        }
        let text = &frame[PREFIX..][..head];
        let answer = serde_json::from_slice(text).or_else(|_| {
            // JSON that will not do, such as a header with half a surrogate pair, leaves the process fit for more calls.
            serde_json::from_slice::<IgnoredAny>(text).map_err(|_| BadFrame::Malformed)?;
            let message = "the response's status or headers cannot be read: send a number and valid Unicode".into();
            Ok(Self { error: Some(Failure { message, trace: String::new() }), ..Self::default() })
        })?;
        Ok(Self { body: frame.slice(PREFIX + head..), ..answer })
    }

    /// With the logs and the cold start that an adapter tells of.
    pub fn into_run(self) -> Run {
        Run { logs: Log::from(&*self.logs), cold: self.cold, outcome: self.into_outcome() }
    }

    pub fn into_outcome(self) -> Outcome {
        if self.stale {
            return Outcome::Stale;
        }
        if let Some(failure) = self.error {
            return Outcome::Failed(failure);
        }
        let Some(status) = self.status else { return BadFrame::Malformed.into() };
        let Some(status) = status.as_u64() else {
            return failed(format!("the function answered with the status {status}; use one from 200 to 599"));
        };
        match parse_headers(self.headers).and_then(|headers| check_head(status, &headers).map(|()| headers)) {
            Ok(headers) => Outcome::Answered(Response { status: status as u16, headers, body: self.body }),
            Err(why) => failed(why),
        }
    }
}

fn parse_headers(pairs: Vec<(String, String)>) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let (Ok(parsed), Ok(value)) = (HeaderName::try_from(&name), HeaderValue::try_from(value)) else {
            return Err(format!("the response header {} has a character that HTTP does not allow", quoted(&name)));
        };
        headers.try_append(parsed, value).map_err(|_| "the response has too many headers")?;
    }
    Ok(headers)
}

/// A failure that has no trace.
pub fn failed(message: impl Into<String>) -> Outcome {
    Outcome::Failed(Failure { message: message.into(), trace: String::new() })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::test_runner::RngSeed;
    use proptest::{collection::vec, prelude::*};
    use serde_json::{Value, json};

    use super::*;

    fn frame(head: &Value, body: &[u8]) -> Bytes {
        let mut frame = Vec::new();
        put_head(&mut frame, head, body.len());
        [&frame, body].concat().into()
    }

    fn failure(head: Value) -> Failure {
        match Answer::decode(frame(&head, b""), 0).map_or_else(Outcome::from, Answer::into_outcome) {
            Outcome::Failed(failure) => failure,
            other => panic!("{head} gave {other:?}"),
        }
    }

    #[test]
    fn a_call_is_written_as_the_protocol_says() {
        let target = Target {
            id: uuid::Uuid::nil(),
            version: None,
            concurrency: 1,
            name: "hello".into(),
            language: None,
            package: "hello-pkg".into(),
            revision: Some("hello-cfg".into()),
            timeout: Duration::from_secs(2),
            memory_mb: 128,
        };
        let call = Call {
            method: "POST".into(),
            path: "/".into(),
            query: "x=1".into(),
            headers: parse_headers(vec![("a".into(), "b".into())]).unwrap(),
            params: vec![("id".into(), "42".into())],
            body: "ping".into(),
            max_response_bytes: 9,
            ..Call::default()
        };
        let frame = encode_call(&target, &call);
        assert_eq!(lengths(&frame, 4), Ok(Some((frame.len() - PREFIX - 4, 4))));
        assert_eq!(
            serde_json::from_slice::<Value>(frame[PREFIX..].strip_suffix(b"ping").unwrap()).unwrap(),
            json!({"id": call.id, "method": "POST", "path": "/", "query": "x=1", "headers": [["a", "b"], ["content-length", "4"]],
                   "params": {"id": "42"}, "timeout_ms": 2000, "max_response_bytes": 9, "revision": "hello-cfg"})
        );
    }

    #[test]
    fn an_answer_that_http_cannot_carry_is_a_failure_that_says_why() {
        for (head, cause) in [
            (json!({"status": 101}), "status 101"),
            (json!({"status": 65736}), "status 65736"),
            (json!({"status": -1}), "status -1"),
            (json!({"status": 200, "headers": [["x-a", "1\r\nx-b: 2"]]}), "\"x-a\""),
            (json!({"status": 200, "headers": [["x a", "1"]]}), "\"x a\""),
            (json!({"status": 200, "headers": [["a", "a".repeat(64 * 1024)]]}), "64 KB"),
            (json!({"status": "200"}), "cannot be read"),
            (json!({}), "cannot be read"),
        ] {
            assert!(failure(head).message.contains(cause), "{cause}");
        }
    }

    #[test]
    fn sizes_are_refused_from_the_prefix_alone() {
        assert_eq!(lengths(&[0, 0, 0, 2, 0, 0, 4], 1024), Ok(None));
        assert_eq!(lengths(&[0, 0, 0, 2, 0, 0, 4, 0], 1024), Ok(Some((2, 1024))));
        assert_eq!(lengths(&[0, 0, 0, 2, 0, 0, 4, 1], 1024), Err(BadFrame::TooLarge { limit: 1024 }));
        assert_eq!(lengths(&[0, 0x10, 0, 1, 0, 0, 0, 0], 1024), Err(BadFrame::Malformed));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_answer_arrives_whole(status in 200..600u16, value in "[ -~я]*", body in vec(any::<u8>(), 0..300)) {
            let head = json!({"status": status, "headers": [["x-a", value]], "logs": value, "cold": true, "new": 1});
            let run = Answer::decode(frame(&head, &body), 300).unwrap().into_run();
            let Outcome::Answered(response) = run.outcome else { panic!("{:?}", run.outcome) };
            prop_assert_eq!((run.logs.text(), run.cold), (value.clone(), true));
            prop_assert_eq!((response.status, as_text(&response.headers).collect()), (status, vec![("x-a", value.into())]));
            prop_assert_eq!(response.body, body);
        }

        #[test]
        fn a_damaged_answer_is_refused_or_still_valid(changes in vec((0..80usize, any::<u8>()), 0..3), len in 60..90usize) {
            let mut bytes = frame(&json!({"status": 200, "headers": [["content-type", "text/plain"]]}), b"hello").to_vec();
            bytes.resize(len, 0);
            bytes[7] = len.saturating_sub(PREFIX + usize::from(bytes[3])) as u8;
            for (at, byte) in changes {
                bytes[at % len] = byte;
            }
            if let Ok(Outcome::Answered(response)) = Answer::decode(bytes.into(), 16).map(Answer::into_outcome) {
                prop_assert!((200..600).contains(&response.status) && response.body.len() <= 16);
            }
        }
    }
}
