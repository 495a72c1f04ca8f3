//! One request to Fission's router, and whose answer came back: the function's, or Fission's own.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::future::{BoxFuture, FutureExt};
use futures_util::stream;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode, Upgraded};
use sha2::{Digest, Sha256};
use thread_local::ThreadLocal;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use url::Url;

use super::signer::{self, Signer};
use crate::agent::envelope::{AGENT, Acknowledge, BUSY, BusyTime, CallHead, ENVELOPE, Envelope, STALE};
use crate::engine::{Call, Response, Target, Upload};
use crate::error::{Error, Result, quoted, size};
use crate::model::is_hop_by_hop;
use crate::outbound;
use crate::supervisor::failure;
use crate::translate::COLD_START_SECONDS;

const NAME: &str = "Fission's router";
pub const COLD_START: Duration = Duration::from_secs(COLD_START_SECONDS as u64);
/// Of an answer to an envelope that is not an agent's.
const ERROR_LIMIT: u64 = 64 * 1024;
/// Hashing a larger body would hold up the other calls on its thread.
const HASHED_AT_ONCE: usize = 64 * 1024;
/// What Go would escape in a path before it checks the signature.
const ESCAPED_BY_GO: &AsciiSet = &CONTROLS.add(b'|').add(b'^').add(b'\\');

/// From sending a request to the end of its answer. A load may take as long as the call.
pub fn longest_answer(target: &Target) -> Duration {
    COLD_START + 2 * target.timeout
}

#[derive(Clone, Copy)]
pub enum Request<'a> {
    Call(&'a Call),
    /// Has an agent load the code, and call nothing.
    Load(Acknowledge),
}

pub enum Reply {
    Agent(AgentConnection),
    /// Nothing ran: this pod has another revision, or has lost its function.
    Stale(String),
    /// From Fission's own server in a pod.
    Plain(Response),
    /// The router knows no such function. A Go handler's `http.NotFound` looks the same.
    NoRoute(Response),
    TimedOut,
    /// The call was under way, and ended without an answer. v1.27 says this for a timeout too, and earlier releases
    /// for [`Reply::NoPod`].
    Broken,
    /// Nothing ran: no pod could be loaded or reached.
    NoPod,
    /// Nothing ran: all the pods that the function may have are busy.
    Busy,
}

/// Where an agent's records arrive.
pub struct AgentConnection {
    pub pod: String,
    /// Until the answer's head. Only a call has it.
    pub busy: Option<BusyTime>,
    source: Source,
}

enum Source {
    /// With how much of it is still to come, if that was declared.
    Body(reqwest::Response, Option<u64>),
    Tunnel(ReadHalf<Upgraded>, Option<WriteHalf<Upgraded>>),
}

impl AgentConnection {
    /// `None` once it has ended, or was cut.
    pub async fn read(&mut self) -> Option<Bytes> {
        match &mut self.source {
            Source::Body(response, remaining) => {
                let chunk = response.chunk().await.ok().flatten();
                *remaining = chunk.as_ref().map_or(Some(0), |chunk| remaining.map(|size| size - chunk.len() as u64));
                chunk
            }
            Source::Tunnel(reader, _) => {
                let mut chunk = BytesMut::with_capacity(4096);
                reader.read_buf(&mut chunk).await.ok().filter(|size| *size > 0).map(|_| chunk.freeze())
            }
        }
    }

    /// Whether the agent had all of the answer when it began.
    pub fn is_whole(&self) -> bool {
        matches!(self.source, Source::Body(_, Some(_)))
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.source, Source::Body(_, Some(0)))
    }

    /// Sends a WebSocket's bytes, and completes only when their caller has left.
    pub fn upload(&mut self, upload: Option<Upload>) -> BoxFuture<'static, ()> {
        let writer = if let Source::Tunnel(_, writer) = &mut self.source { writer.take() } else { None };
        let Some((mut writer, mut upload)) = writer.zip(upload) else { return std::future::pending().boxed() };
        Box::pin(async move {
            while let Some(Ok(chunk)) = upload.chunks.recv().await {
                // The reader finds out why.
                writer.write_all(&chunk).await.ok();
            }
        })
    }
}

pub struct Router {
    /// One for each thread: a connection is served by the thread that opened it, which any other would have to wake.
    clients: ThreadLocal<reqwest::Client>,
    url: Url,
    signer: Option<Signer>,
}

impl Router {
    pub fn new(url: Url, master: Option<&[u8]>) -> Self {
        Self {
            clients: ThreadLocal::new(),
            url,
            signer: master.map(|master| Signer::derive(master, "router-internal")),
        }
    }

    pub async fn send(&self, namespace: &str, target: &Target, request: Request<'_>) -> Result<Reply> {
        let (mut url, path) = (self.url.clone(), ["/fission-function", namespace, &target.name].join("/"));
        let call = if let Request::Call(call) = request { Some(call) } else { None };
        let (mut sent, limit) = match call.filter(|_| target.agent.is_none()) {
            Some(call) => (plain_request(url, &path, call)?, call.max_response_bytes),
            None => {
                url.set_path(&path);
                (enveloped_request(url, target, request), ERROR_LIMIT)
            }
        };
        let body = match call {
            Some(call) if call.sessions.is_empty() => call.body.clone(),
            Some(call) => [&call.sessions[..], &call.body].concat().into(),
            None => Bytes::new(),
        };
        *sent.body_mut() = Some(match body.clone() {
            // Go's router cuts off an answer that begins before it has seen the end of a sized body.
            body if target.agent.is_some() && !body.is_empty() => {
                reqwest::Body::wrap_stream(stream::iter([Ok::<_, Error>(body)]))
            }
            body => body.into(),
        });
        let mut response = self.execute(sent, body, longest_answer(target)).await?;
        if let Some(pod) = response.headers().get(AGENT).filter(|_| target.agent.is_some()) {
            let pod = String::from_utf8_lossy(&pod.as_bytes()[..pod.len().min(253)]).into_owned();
            let busy = response.headers().get(BUSY).and_then(|value| BusyTime::decode(value.to_str().ok()?));
            match response.status().as_u16() {
                STALE => return Ok(Reply::Stale(pod)),
                200 => {
                    let size = response.content_length();
                    return Ok(Reply::Agent(AgentConnection { pod, busy, source: Source::Body(response, size) }));
                }
                101 => {
                    let Ok(tunnel) = response.upgrade().await else { return Ok(Reply::Broken) };
                    let (reader, writer) = tokio::io::split(tunnel);
                    return Ok(Reply::Agent(AgentConnection {
                        pod,
                        busy,
                        source: Source::Tunnel(reader, Some(writer)),
                    }));
                }
                _ => {}
            }
        }
        let body = match read(&mut response, limit).await {
            Ok(Some(body)) => body,
            Ok(None) => return Err(failure(&format!("the response is over the limit of {}", size(limit)), "")),
            Err(_) => return Ok(Reply::Broken),
        };
        if response.status() == StatusCode::UNAUTHORIZED && body.is_empty() {
            self.probe().await?;
        }
        Ok(classify(response.status().as_u16(), response.headers(), body))
    }

    /// Whether the router answers, and takes our signature.
    pub async fn probe(&self) -> Result<()> {
        let mut url = self.url.clone();
        url.set_path("/fission-function/fission-console/probe");
        let request = reqwest::Request::new(Method::GET, url);
        match self.execute(request, Bytes::new(), Duration::from_secs(3)).await?.status() {
            StatusCode::UNAUTHORIZED => Err(signer::refused(NAME)),
            status if status.is_server_error() => Err(Error::unreachable(NAME, status)),
            _ => Ok(()),
        }
    }

    /// `body` is what the request holds.
    async fn execute(
        &self,
        mut request: reqwest::Request,
        body: Bytes,
        deadline: Duration,
    ) -> Result<reqwest::Response> {
        if let Some(signer) = &self.signer {
            let digest = match body {
                small if small.len() <= HASHED_AT_ONCE => Sha256::digest(small),
                large => tokio::task::spawn_blocking(|| Sha256::digest(large)).await?,
            };
            signer.sign(&mut request, &digest);
        }
        *request.timeout_mut() = Some(deadline);
        let client = self.clients.get_or_try(|| outbound::cluster_client(&self.url)).map_err(Error::internal)?;
        let sent = client.execute(request).await;
        sent.map_err(|error| Error::unreachable(NAME, anyhow::Error::new(error.without_url())))
    }
}

fn enveloped_request(url: Url, target: &Target, request: Request) -> reqwest::Request {
    let (call, acknowledge) = match request {
        Request::Call(call) if target.is_streaming() => (Some(call), Acknowledge::Soon),
        Request::Call(call) => (Some(call), Acknowledge::Never),
        Request::Load(acknowledge) => (None, acknowledge),
    };
    let envelope =
        Envelope { revision: target.revision.clone().unwrap_or_default(), call: call.map(CallHead::of), acknowledge };
    let is_websocket = call.is_some_and(|call| call.upload.is_some());
    let mut request = reqwest::Request::new(if is_websocket { Method::GET } else { Method::POST }, url);
    let headers = request.headers_mut();
    headers.insert(ENVELOPE, envelope.encode().try_into().expect("Base64 is a header value"));
    if is_websocket {
        // v1.22's router switches protocols only for this spelling.
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
    request
}

/// The call as it came, for Fission's own server.
fn plain_request(mut url: Url, function_path: &str, call: &Call) -> Result<reqwest::Request> {
    let decoded = percent_decode_str(&call.path).decode_utf8_lossy();
    let segments: Vec<_> = decoded.split(['/', '\\']).filter(|segment| !matches!(*segment, "" | ".")).collect();
    // These would reach another function, or load other code into this one's pod.
    if segments.contains(&"..") || matches!(segments[..], ["specialize"] | ["v2", "specialize"]) {
        return Err(Error::invalid(format!("the path {} cannot be passed to this function", quoted(&call.path))));
    }
    let below = utf8_percent_encode(call.path.trim_start_matches('/'), ESCAPED_BY_GO).to_string();
    url.set_path(&if below.is_empty() { function_path.into() } else { format!("{function_path}/{below}") });
    url.set_query(Some(call.query.as_str()).filter(|query| !query.is_empty()));
    let method = call.method.parse().map_err(|_| Error::invalid(format!("bad method {}", quoted(&call.method))))?;
    let mut request = reqwest::Request::new(method, url);
    for (name, value) in call.headers.iter().filter(|(name, _)| *name != "host" && !is_hop_by_hop(name.as_str())) {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name.as_str()), HeaderValue::try_from(value.as_bytes())) {
            request.headers_mut().append(name, value);
        }
    }
    Ok(request)
}

/// `None` once it passes `limit`.
async fn read(response: &mut reqwest::Response, limit: u64) -> reqwest::Result<Option<Bytes>> {
    let first = response.chunk().await?.unwrap_or_default();
    let Some(second) = response.chunk().await? else { return Ok(Some(first).filter(|all| all.len() as u64 <= limit)) };
    let mut body = BytesMut::from(first);
    body.extend_from_slice(&second);
    while body.len() as u64 <= limit {
        match response.chunk().await? {
            Some(chunk) => body.extend_from_slice(&chunk),
            None => return Ok(Some(body.freeze())),
        }
    }
    Ok(None)
}

fn classify(status: u16, headers: &HeaderMap, body: Bytes) -> Reply {
    // v1.27 puts a header on its own errors; earlier releases send only these words.
    let has_component = headers.contains_key("x-fission-component");
    let is_routers = has_component
        || matches!(&body[..], b"no response from function before timeout" | b"error sending request to function");
    let never_arrived = || {
        let error: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        has_component && error["reason"] != "function_error"
    };
    match status {
        504 if is_routers => Reply::TimedOut,
        429 if is_routers => Reply::Busy,
        400.. if is_routers && never_arrived() => Reply::NoPod,
        400.. if is_routers => Reply::Broken,
        _ => {
            let headers = headers
                .iter()
                .filter(|(name, _)| !is_hop_by_hop(name.as_str()))
                .filter_map(|(name, value)| name.as_str().try_into().ok().zip(value.as_bytes().try_into().ok()));
            let no_route = status == 404 && body.trim_ascii() == b"404 page not found";
            let response = Response { status, headers: headers.collect(), body };
            if no_route { Reply::NoRoute(response) } else { Reply::Plain(response) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target_of(path: &str, query: &str) -> Option<String> {
        let call = Call { method: "GET".into(), path: path.into(), query: query.into(), ..Call::default() };
        let request = plain_request("http://router".parse().unwrap(), "/f/ns/a", &call).ok()?;
        Some(request.url()[url::Position::BeforePath..].into())
    }

    #[test]
    fn a_plain_call_stays_below_its_function() {
        assert_eq!(target_of("/", "").unwrap(), "/f/ns/a");
        assert_eq!(target_of("/x%20y/a|b", "q=%26&q=").unwrap(), "/f/ns/a/x%20y/a%7Cb?q=%26&q=");
        for path in ["/../b", "/%2e%2E/b", "/x%2F..%2F..%2Fb", "/..\\b", "/specialize", "//v2/./specialize/"] {
            assert_eq!(target_of(path, ""), None, "{path}");
        }
    }

    #[test]
    fn fissions_failures_are_told_from_the_functions_own() {
        let reply = |status, labelled: bool, body: &'static str| {
            let header = (HeaderName::from_static("x-fission-component"), HeaderValue::from_static("any"));
            classify(status, &labelled.then_some(header).into_iter().collect(), body.into())
        };
        assert!(matches!(reply(504, true, r#"{"reason":"function_timeout"}"#), Reply::TimedOut));
        assert!(matches!(reply(504, false, "no response from function before timeout"), Reply::TimedOut));
        assert!(matches!(reply(429, true, r#"{"reason":"capacity_exceeded"}"#), Reply::Busy));
        assert!(matches!(reply(500, true, r#"{"reason":"specialization_failed"}"#), Reply::NoPod));
        assert!(matches!(reply(500, true, r#"{"reason":"function_error"}"#), Reply::Broken));
        assert!(matches!(reply(500, false, "error sending request to function"), Reply::Broken));
        assert!(matches!(reply(404, false, "404 page not found\n"), Reply::NoRoute(_)));
        for status in [404, 429, 500, 504] {
            assert!(matches!(reply(status, false, "mine"), Reply::Plain(own) if own.status == status));
        }
    }
}
