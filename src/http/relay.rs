//! What crosses between a caller and a function, and what is held back.

use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, http::StatusCode};
use bytes::Bytes;
use uuid::Uuid;

use super::{AppState, caching, caller, session_cookie};
use crate::engine::{Call, Response, is_hop_by_hop};
use crate::model::Captures;

/// These would reach beyond the function, to the whole origin that it shares with the web console.
const ORIGIN_WIDE: [&str; 6] =
    ["service-worker-allowed", "clear-site-data", "strict-transport-security", "alt-svc", "nel", "report-to"];

/// Whether the caller has shown that the function is theirs.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Owner,
    Public,
}

pub fn inward(request: &HttpRequest, captures: Captures, body: Bytes, audience: Audience) -> Call {
    let sent = request.headers();
    let connection = sent.get(header::CONNECTION).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let mut headers = Vec::with_capacity(sent.len() + 2);
    for (name, value) in sent {
        let (name, text) = (name.as_str(), || String::from_utf8_lossy(value.as_bytes()));
        let value = match name {
            caller::TOKEN_HEADER | "expect" => None,
            "authorization" if is_our_token(request, &text(), audience) => None,
            "cookie" => session_cookie::strip(&text()),
            _ if is_hop_by_hop(name) || name.starts_with("x-fission-") => None,
            _ if connection.split(',').any(|listed| listed.trim().eq_ignore_ascii_case(name)) => None,
            _ => Some(text().into_owned()),
        };
        headers.extend(value.map(|value| (name.to_owned(), value)));
    }
    if !body.is_empty() {
        headers.push(("content-length".into(), body.len().to_string()));
    }
    // Where handlers written for Fission look for these.
    headers.push(("x-fission-full-url".into(), request.uri().path_and_query().map_or("/", |url| url.as_str()).into()));
    for (name, value) in captures.params.iter().filter(|(name, value)| name != "*" && !value.contains(char::is_control))
    {
        headers.push((format!("x-fission-params-{}", name.to_ascii_lowercase()), value.clone()));
    }
    let Captures { params, below: path } = captures;
    Call {
        method: request.method().as_str().into(),
        path,
        query: request.query_string().into(),
        headers,
        params,
        body,
        ..Call::default()
    }
}

fn is_our_token(request: &HttpRequest, authorization: &str, audience: Audience) -> bool {
    let Some(bearer) = caller::bearer(authorization) else { return false };
    let used = audience == Audience::Owner || request.headers().contains_key(caller::TOKEN_HEADER);
    (used && caller::token(request.headers()) == Some(bearer))
        || AppState::of(request).service.tenants.recognises(bearer)
}

pub fn outward(answer: Response, audience: Audience) -> HttpResponse {
    let mut response =
        HttpResponse::with_body(StatusCode::from_u16(answer.status).unwrap_or(StatusCode::BAD_GATEWAY), answer.body);
    for (name, value) in answer.headers {
        let Ok(name) = HeaderName::try_from(name) else { continue };
        let held_back = is_hop_by_hop(name.as_str())
            || ORIGIN_WIDE.contains(&name.as_str())
            || (name == header::SET_COOKIE && session_cookie::is_ours(&value));
        if let Some(value) = HeaderValue::try_from(value).ok().filter(|_| !held_back) {
            response.headers_mut().append(name, value);
        }
    }
    if audience == Audience::Owner {
        caching::make_private(response.headers_mut());
    }
    // Whatever a browser makes of it, it gets an origin of its own and runs no script. Policies add up.
    response.headers_mut().append(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    response.map_into_boxed_body()
}

pub fn with_request_id(mut response: HttpResponse, id: Uuid) -> HttpResponse {
    let value =
        HeaderValue::from_str(id.hyphenated().encode_lower(&mut Uuid::encode_buffer())).expect("an id is plain ASCII");
    response.headers_mut().insert(HeaderName::from_static("x-request-id"), value);
    response
}
