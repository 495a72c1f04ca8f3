//! One request to Fission's router, and whose answer came back: the function's, or Fission's own.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request, StatusCode};
use sha2::{Digest, Sha256};
use thread_local::ThreadLocal;
use url::Url;

use super::signer::{self, Signer};
use crate::engine::frame::{self, Answer, BadFrame};
use crate::engine::{Call, Response, Target};
use crate::error::{Error, Result, quoted};
use crate::model::is_hop_by_hop;
use crate::outbound;

const NAME: &str = "Fission's router";
/// What Fission allows for finding and loading a pod, before the function's own time starts.
pub const COLD_START: Duration = Duration::from_secs(135);
/// Hashing a larger body would hold up the other calls on its thread.
const HASHED_AT_ONCE: usize = 64 * 1024;
/// What Go would escape in a path before it checks the signature.
const ESCAPED_BY_GO: &AsciiSet = &CONTROLS.add(b'|').add(b'^').add(b'\\');

pub enum Reply {
    /// From an adapter.
    Answer(Answer),
    /// From a pod, and not a frame.
    Plain(Response),
    Unreadable(BadFrame),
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

    pub async fn call(&self, namespace: &str, target: &Target, call: &Call) -> Result<Reply> {
        let mut url = self.url.clone();
        let path = ["/fission-function", namespace, &target.name].join("/");
        let (request, body, limit) = if target.revision.is_some() {
            url.set_path(&path);
            let mut request = Request::new(Method::POST, url);
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(frame::CONTENT_TYPE));
            (request, frame::encode_call(target, call).into(), frame::answer_limit(call))
        } else {
            (plain_request(url, &path, call)?, call.body.clone(), call.max_response_bytes)
        };
        let mut response = self.send(request, body, target.timeout + COLD_START).await?;
        let body = match read(&mut response, limit).await {
            Ok(Some(body)) => body,
            Ok(None) => return Ok(Reply::Unreadable(BadFrame::TooLarge { limit: call.max_response_bytes })),
            Err(_) => return Ok(Reply::Broken),
        };
        if response.status() == StatusCode::UNAUTHORIZED && body.is_empty() {
            self.probe().await?;
        }
        let is_frame = |kind: &HeaderValue| kind.as_bytes().starts_with(frame::CONTENT_TYPE.as_bytes());
        if target.revision.is_some() && response.headers().get(CONTENT_TYPE).is_some_and(is_frame) {
            return Ok(Answer::decode(body, call.max_response_bytes).map_or_else(Reply::Unreadable, Reply::Answer));
        }
        Ok(classify(response.status().as_u16(), response.headers(), body))
    }

    /// Whether the router answers, and takes our signature.
    pub async fn probe(&self) -> Result<()> {
        let mut url = self.url.clone();
        url.set_path("/fission-function/fission-console/probe");
        match self.send(Request::new(Method::GET, url), Bytes::new(), Duration::from_secs(3)).await?.status() {
            StatusCode::UNAUTHORIZED => Err(signer::refused(NAME)),
            status if status.is_server_error() => Err(Error::unreachable(NAME, status)),
            _ => Ok(()),
        }
    }

    async fn send(&self, mut request: Request, body: Bytes, deadline: Duration) -> Result<reqwest::Response> {
        if let Some(signer) = &self.signer {
            let digest = match body.clone() {
                small if small.len() <= HASHED_AT_ONCE => Sha256::digest(small),
                large => tokio::task::spawn_blocking(|| Sha256::digest(large)).await?,
            };
            signer.sign(&mut request, &digest);
        }
        *request.body_mut() = Some(body.into());
        *request.timeout_mut() = Some(deadline);
        let client = self.clients.get_or_try(|| outbound::cluster_client(&self.url)).map_err(Error::internal)?;
        let sent = client.execute(request).await;
        sent.map_err(|error| Error::unreachable(NAME, anyhow::Error::new(error.without_url())))
    }
}

/// The call as it came, for a function that has no adapter.
fn plain_request(mut url: Url, function_path: &str, call: &Call) -> Result<Request> {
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
    let mut request = Request::new(method, url);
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
