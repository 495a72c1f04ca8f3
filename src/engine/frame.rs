//! The frames of `docs/worker-protocol.md`. A function can write any bytes it likes in place of an answer, so
//! nothing that is read here is trusted.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{Call, Failure, Outcome, Response, Run, Target};
use crate::error::{quoted, size};

pub const CONTENT_TYPE: &str = "application/vnd.fission-console.frame";

/// The two lengths that a frame starts with.
pub const PREFIX: usize = 8;
/// What a worker sends in place of the answers to the rest of a batch, when it will not start those calls.
pub const BATCH_DROPPED: [u8; PREFIX] = [0; PREFIX];
/// What a worker prints before each call of a batch but the first.
pub const LOG_MARK: &[u8] = b"\0next call\0";
/// Room for a full log with every byte escaped, a trace and the headers.
const HEAD_LIMIT: usize = 1 << 20;
const MESSAGE_LIMIT: usize = 2 * 1024;
const TRACE_LIMIT: usize = 32 * 1024;
const HEADERS_LIMIT: usize = 64 * 1024;

#[derive(Serialize)]
struct CallHead<'a> {
    id: uuid::Uuid,
    method: &'a str,
    path: &'a str,
    query: &'a str,
    headers: &'a [(String, String)],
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
    let head = CallHead {
        id: call.id,
        method: &call.method,
        path: &call.path,
        query: &call.query,
        headers: &call.headers,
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

/// Calls' frames, as the body of one that has no head.
pub fn encode_batch<'a>(calls: impl Iterator<Item = &'a [u8]> + Clone) -> Vec<u8> {
    let size: usize = calls.clone().map(<[u8]>::len).sum();
    let mut frame = Vec::with_capacity(PREFIX + size);
    frame.extend([0, size as u32].into_iter().flat_map(u32::to_be_bytes));
    calls.for_each(|call| frame.extend_from_slice(call));
    frame
}

/// The most that an answer to `call` may take.
pub fn answer_limit(call: &Call) -> u64 {
    call.max_response_bytes.saturating_add((PREFIX + HEAD_LIMIT) as u64)
}

/// The length of the whole frame that `start` begins, once enough of it has arrived to tell.
pub fn length(start: &[u8], max_body: u64) -> Result<Option<usize>, BadFrame> {
    Ok(lengths(start, max_body)?.map(|(head, body)| PREFIX + head + body))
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
            Self::Malformed => f.write_str("the function's process sent an answer that cannot be read"),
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
        Run { logs: cap_logs(self.logs.as_bytes()), cold: self.cold, outcome: self.into_outcome() }
    }

    pub fn into_outcome(self) -> Outcome {
        if self.stale {
            return Outcome::Stale;
        }
        if let Some(failure) = self.error {
            return Outcome::Failed(cap_failure(failure));
        }
        let Some(status) = self.status else { return BadFrame::Malformed.into() };
        let Some(status @ 200..=599) = status.as_u64() else {
            return failed(format!("the function answered with the status {status}; use one from 200 to 599"));
        };
        if let Some((name, _)) = self.headers.iter().find(|(name, value)| !is_header(name, value)) {
            return failed(format!("the response header {} has a character that HTTP does not allow", quoted(name)));
        }
        if self.headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > HEADERS_LIMIT {
            return failed(format!("the response headers are over the limit of {}", size(HEADERS_LIMIT as u64)));
        }
        Outcome::Answered(Response { status: status as u16, headers: self.headers, body: self.body })
    }
}

fn is_header(name: &str, value: &str) -> bool {
    !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
        && value.bytes().all(|byte| byte == b'\t' || !byte.is_ascii_control())
}

/// A failure that has no trace.
pub fn failed(message: impl Into<String>) -> Outcome {
    Outcome::Failed(Failure { message: message.into(), trace: String::new() })
}

/// A function's own account of its failure, cut to a size that is safe to keep.
pub fn cap_failure(failure: Failure) -> Failure {
    let cut = |text: String, limit: usize| match text.get(..text.floor_char_boundary(limit)) {
        Some(kept) if kept.len() < text.len() => format!("{kept}…"),
        _ => text,
    };
    Failure { message: cut(failure.message, MESSAGE_LIMIT), trace: cut(failure.trace, TRACE_LIMIT) }
}

/// What a call printed, as [`Run::logs`] holds it.
pub fn cap_logs(printed: &[u8]) -> String {
    let text = String::from_utf8_lossy(&printed[..printed.len().min(Run::LOG_LIMIT + 4)]);
    if text.len() <= Run::LOG_LIMIT {
        return text.into_owned();
    }
    let kept = &text[..text.floor_char_boundary(Run::LOG_LIMIT)];
    format!("{kept}\n[the log was cut at {}]\n", size(Run::LOG_LIMIT as u64))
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
            headers: vec![("a".into(), "b".into())],
            params: vec![("id".into(), "42".into())],
            body: "ping".into(),
            max_response_bytes: 9,
            ..Call::default()
        };
        let frame = encode_call(&target, &call);
        assert_eq!(length(&frame, 4), Ok(Some(frame.len())));
        assert_eq!(
            serde_json::from_slice::<Value>(frame[PREFIX..].strip_suffix(b"ping").unwrap()).unwrap(),
            json!({"id": call.id, "method": "POST", "path": "/", "query": "x=1", "headers": [["a", "b"]],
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
            (json!({"status": 200, "headers": [["a", "a".repeat(HEADERS_LIMIT)]]}), "64 KB"),
            (json!({"status": "200"}), "cannot be read"),
            (json!({}), "cannot be read"),
        ] {
            assert!(failure(head).message.contains(cause), "{cause}");
        }
    }

    #[test]
    fn sizes_are_refused_from_the_prefix_alone() {
        assert_eq!(length(&[0, 0, 0, 2, 0, 0, 4], 1024), Ok(None));
        assert_eq!(length(&[0, 0, 0, 2, 0, 0, 4, 0], 1024), Ok(Some(1034)));
        assert_eq!(length(&[0, 0, 0, 2, 0, 0, 4, 1], 1024), Err(BadFrame::TooLarge { limit: 1024 }));
        assert_eq!(length(&[0, 0x10, 0, 1, 0, 0, 0, 0], 1024), Err(BadFrame::Malformed));
    }

    #[test]
    fn long_texts_are_cut_between_characters() {
        let failure = failure(json!({"error": {"message": format!("a{}", "я".repeat(MESSAGE_LIMIT)), "trace": "t"}}));
        assert_eq!((failure.message.len(), failure.trace.as_str()), (MESSAGE_LIMIT - 1 + '…'.len_utf8(), "t"));

        assert_eq!(cap_logs(&[b'a'; Run::LOG_LIMIT]).len(), Run::LOG_LIMIT);
        let cut = cap_logs(format!("a{}", "я".repeat(Run::LOG_LIMIT)).as_bytes());
        assert!(cut.ends_with("я\n[the log was cut at 64 KB]\n"));
        assert!(cap_logs(&[0xff; Run::LOG_LIMIT]).len() < Run::LOG_LIMIT + 40);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_answer_arrives_whole(status in 200..600u16, value in "[ -~я]*", body in vec(any::<u8>(), 0..300)) {
            let head = json!({"status": status, "headers": [["x-a", value]], "logs": value, "cold": true, "new": 1});
            let run = Answer::decode(frame(&head, &body), 300).unwrap().into_run();
            let Outcome::Answered(response) = run.outcome else { panic!("{:?}", run.outcome) };
            prop_assert_eq!((run.logs, run.cold), (value.clone(), true));
            prop_assert_eq!((response.status, response.headers), (status, vec![("x-a".into(), value)]));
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
                for (name, value) in response.headers {
                    prop_assert!(reqwest::header::HeaderName::try_from(name).is_ok());
                    prop_assert!(reqwest::header::HeaderValue::try_from(value).is_ok());
                }
            }
        }
    }
}
