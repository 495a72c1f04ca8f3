//! How the server's call passes Fission's router unchanged: all of it but its body travels in one header.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use fission_console_supervisor::{Call, HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The request's header.
pub const ENVELOPE: &str = "x-console-envelope";
/// On each answer to an envelope, so that it is not taken for Fission's own: the pod's name.
pub const AGENT: &str = "x-console-agent";
/// Beside it, on the answer to a call: a [`BusyTime`].
pub const BUSY: &str = "x-console-busy";
/// The status with which a pod of another revision, or of none, answers. Nothing has run.
pub const STALE: u16 = 409;

/// Two readings of an agent's clock, which runs only while its function has a call. Replicas that share a pod so count
/// its time once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BusyTime {
    /// New at each start of an agent.
    pub agent: Uuid,
    pub from_micros: u64,
    pub to_micros: u64,
}

impl BusyTime {
    /// Ten years. A function's code can forge a reading, and so add to its owner's bill, but not overflow a sum.
    const MAX_MICROS: u64 = 10 * 365 * 86_400_000_000;

    pub fn encode(self) -> String {
        format!("{} {} {}", self.agent, self.from_micros, self.to_micros)
    }

    pub fn decode(text: &str) -> Option<Self> {
        let mut parts = text.split(' ');
        let (agent, from_micros, to_micros) =
            (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        (from_micros <= to_micros && to_micros <= Self::MAX_MICROS).then_some(Self { agent, from_micros, to_micros })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub revision: String,
    /// `None` only loads the code.
    pub call: Option<CallHead>,
    pub acknowledge: Acknowledge,
}

/// When the agent's answer begins, if the function's has not.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Acknowledge {
    AtOnce,
    Soon,
    /// For a Fission that takes an answer's head for the end of the call.
    Never,
}

#[derive(Serialize, Deserialize)]
pub struct CallHead {
    id: Uuid,
    method: String,
    path: String,
    query: String,
    headers: Headers,
    params: Vec<(String, String)>,
    is_direct: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    callers: Vec<Uuid>,
    /// How much of the body, at its start, is PHP's sessions. They are too large for a header.
    pub sessions_size: usize,
}

/// In JSON, each byte of a value is one character.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Headers(Vec<(String, String)>);

impl Envelope {
    pub fn encode(&self) -> String {
        BASE64_STANDARD.encode(serde_json::to_vec(self).expect("it is plain data"))
    }

    pub fn decode(header: &[u8]) -> Option<Self> {
        serde_json::from_slice(&BASE64_STANDARD.decode(header).ok()?).ok()
    }
}

impl CallHead {
    pub fn of(call: &Call) -> Self {
        let Call { id, method, path, query, headers, params, is_direct, .. } = call;
        let (method, path, query, params) = (method.clone(), path.clone(), query.clone(), params.clone());
        Self {
            id: *id,
            method,
            path,
            query,
            headers: Headers::of(headers),
            params,
            is_direct: *is_direct,
            callers: call.callers.clone(),
            sessions_size: call.sessions.len(),
        }
    }

    pub fn into_call(self) -> Option<Call> {
        let Self { id, method, path, query, headers, params, is_direct, callers, .. } = self;
        let headers = headers.to_map()?;
        Some(Call { id, method, path, query, headers, params, is_direct, callers, ..Call::default() })
    }
}

impl Headers {
    pub fn of(headers: &HeaderMap) -> Self {
        let text = |value: &HeaderValue| value.as_bytes().iter().copied().map(char::from).collect();
        Self(headers.iter().map(|(name, value)| (name.as_str().into(), text(value))).collect())
    }

    /// `None` if HTTP cannot carry them.
    pub fn to_map(&self) -> Option<HeaderMap> {
        let mut map = HeaderMap::new();
        for (name, value) in &self.0 {
            let bytes: Vec<u8> = value.chars().map(|byte| u8::try_from(byte).ok()).collect::<Option<_>>()?;
            map.try_append(HeaderName::try_from(name).ok()?, HeaderValue::try_from(bytes).ok()?).ok()?;
        }
        Some(map)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_arrives_with_the_bytes_of_its_headers() {
        let mut call = Call { method: "OPTIONS".into(), path: "/v2/specialize".into(), ..Call::default() };
        for value in [&b"caf\xe9"[..], "я".as_bytes()] {
            call.headers.append("x-name", HeaderValue::from_bytes(value).unwrap());
        }
        let sent = Envelope { revision: "r".into(), call: Some(CallHead::of(&call)), acknowledge: Acknowledge::Soon };
        let arrived = Envelope::decode(sent.encode().as_bytes()).unwrap().call.unwrap().into_call().unwrap();
        assert_eq!((arrived.method, arrived.path, arrived.headers), (call.method, call.path, call.headers));
    }
}
