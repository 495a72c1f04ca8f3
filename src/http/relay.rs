//! Converts between HTTP messages and a function's calls, and filters their headers.

use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, http::StatusCode};
use bytes::Bytes;
use uuid::Uuid;

use super::{AppState, caching, caller, session_cookie};
use crate::engine::{Call, Response};
use crate::model::Captures;
use crate::model::is_hop_by_hop;

/// Response headers that would affect the whole origin, which a function shares with the web console.
const ORIGIN_WIDE: [&str; 6] =
    ["service-worker-allowed", "clear-site-data", "strict-transport-security", "alt-svc", "nel", "report-to"];

/// Whether the caller has shown that the function is theirs.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Owner,
    Public,
}

pub fn to_call(request: &HttpRequest, captures: Captures, body: Bytes, audience: Audience) -> Call {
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

pub fn to_response(output: Response, audience: Audience) -> HttpResponse {
    let mut response =
        HttpResponse::with_body(StatusCode::from_u16(output.status).unwrap_or(StatusCode::BAD_GATEWAY), output.body);
    for (name, value) in output.headers {
        let Ok(name) = HeaderName::try_from(name) else { continue };
        let is_filtered = is_hop_by_hop(name.as_str())
            || ORIGIN_WIDE.contains(&name.as_str())
            || (name == header::SET_COOKIE && session_cookie::is_ours(&value));
        if let Some(value) = HeaderValue::try_from(value).ok().filter(|_| !is_filtered) {
            response.headers_mut().append(name, value);
        }
    }
    if audience == Audience::Owner {
        caching::make_private(response.headers_mut());
    }
    // In a browser, the response gets an opaque origin and runs no script. The function's own policy cannot undo it.
    response.headers_mut().append(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    response.map_into_boxed_body()
}

pub fn with_request_id(mut response: HttpResponse, id: Uuid) -> HttpResponse {
    let value =
        HeaderValue::from_str(id.hyphenated().encode_lower(&mut Uuid::encode_buffer())).expect("an id is plain ASCII");
    response.headers_mut().insert(HeaderName::from_static("x-request-id"), value);
    response
}
