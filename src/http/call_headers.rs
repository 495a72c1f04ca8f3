//! Which headers pass between a caller and a function, and which we add.

use std::borrow::Cow;

use actix_web::HttpRequest;
use actix_web::http::header::{self, HeaderMap, HeaderName, HeaderValue};

use super::{AppState, caching, caller, cookies::Cookies, forwarded::Forwarded};
use crate::model::{Captures, is_hop_by_hop};
use crate::service::Callable;

/// Whether the caller has shown that the function is theirs.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Owner,
    Public,
}

/// Who may send a request header to a function.
enum Sender {
    Anyone,
    TrustedProxy,
    Nobody,
}

/// All of a call's headers but those of its body's framing.
pub fn for_function(
    request: &HttpRequest,
    function: &Callable,
    captures: &Captures,
    audience: Audience,
) -> Vec<(String, String)> {
    let (sent, is_function_host) = (request.headers(), is_function_host(request));
    let forwarded = Forwarded::of(request, is_function_host);
    let connection = sent.get(header::CONNECTION).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let mut headers = Vec::with_capacity(sent.len() + 7);
    headers.push(("host".into(), forwarded.host.to_string()));
    for (name, value) in sent {
        let (name, text) = (name.as_str(), || String::from_utf8_lossy(value.as_bytes()));
        let value = match name {
            _ if !may_send(name, forwarded.is_trusted) => None,
            _ if connection.split(',').any(|listed| listed.trim().eq_ignore_ascii_case(name)) => None,
            "authorization" if is_our_token(request, &text(), audience) => None,
            "content-encoding" if !function.is_app => None,
            "cookie" => Cookies::of(request, &function.tenant, is_function_host).for_function(&text()),
            _ => Some(text().into_owned()),
        };
        headers.extend(value.map(|value| (name.to_owned(), value)));
    }

    let above = request.path().strip_suffix(&captures.below).unwrap_or(request.path());
    let prefix = [forwarded.base_path, above.trim_end_matches('/')].concat();
    headers.push(("x-forwarded-for".into(), forwarded.address.to_string()));
    headers.push(("x-forwarded-proto".into(), forwarded.scheme.into()));
    headers.push(("x-forwarded-host".into(), forwarded.host.into_owned()));
    if !prefix.is_empty() {
        headers.push(("x-forwarded-prefix".into(), prefix));
    }
    // Where handlers written for Fission look for these.
    headers.push(("x-fission-full-url".into(), request.uri().path_and_query().map_or("/", |url| url.as_str()).into()));
    for (name, value) in captures.params.iter().filter(|(name, value)| name != "*" && !value.contains(char::is_control))
    {
        headers.push((format!("x-fission-params-{}", name.to_ascii_lowercase()), value.clone()));
    }
    headers
}

/// Adds the headers of a function's response to `headers`.
pub fn for_caller(
    request: &HttpRequest,
    function: &Callable,
    audience: Audience,
    given: Vec<(String, String)>,
    headers: &mut HeaderMap,
) {
    let is_function_host = is_function_host(request);
    for (name, value) in given {
        let Ok(name) = HeaderName::try_from(name) else { continue };
        let value = match name.as_str() {
            name if is_hop_by_hop(name) => None,
            "set-cookie" => Cookies::of(request, &function.tenant, is_function_host).for_caller(&value),
            // It clears the cookies of the whole registrable domain, which has other tenants' host names too.
            "clear-site-data" => None,
            // These affect the whole origin.
            "service-worker-allowed" | "strict-transport-security" | "alt-svc" | "nel" | "report-to" => {
                is_function_host.then_some(value)
            }
            _ => Some(value),
        };
        if let Some(Ok(value)) = value.map(HeaderValue::try_from) {
            headers.append(name, value);
        }
    }
    if audience == Audience::Owner {
        caching::make_private(headers);
    }
    if !is_function_host {
        // In a browser, the response gets an opaque origin and runs no script. The function's own policy cannot undo it.
        headers.append(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    }
}

fn is_function_host(request: &HttpRequest) -> bool {
    AppState::of(request).settings.host_label(request.headers()).is_some()
}

/// WSGI, Rack and CGI read `x_real_ip`, and PHP `x.real.ip` too, as `x-real-ip`. No proxy spells its own headers so.
fn may_send(name: &str, is_trusted: bool) -> bool {
    let is_odd = |byte: u8| !byte.is_ascii_alphanumeric() && byte != b'-';
    let plain: Cow<str> =
        if name.bytes().any(is_odd) { name.replace(|c: char| is_odd(c as u8), "-").into() } else { name.into() };
    match sender(&plain) {
        Sender::Anyone => true,
        Sender::TrustedProxy => is_trusted && matches!(plain, Cow::Borrowed(_)),
        Sender::Nobody => false,
    }
}

fn sender(name: &str) -> Sender {
    match name {
        "host" | "x-forwarded-for" | "x-forwarded-proto" | "x-forwarded-host" | "x-forwarded-prefix" => Sender::Nobody,
        caller::TOKEN_HEADER | "expect" | "x-job-id" | "x-job-attempt" => Sender::Nobody,
        // CGI would make it the variable HTTP_PROXY.
        "proxy" => Sender::Nobody,
        // Frameworks and libraries take the caller's address from these,
        "forwarded" | "forwarded-for" | "x-real-ip" | "client-ip" | "x-client-ip" | "x-cluster-client-ip" => {
            Sender::TrustedProxy
        }
        "true-client-ip" | "cf-connecting-ip" | "fastly-client-ip" | "x-original-forwarded-for" => Sender::TrustedProxy,
        // and the scheme and the path from these.
        "front-end-https" | "x-scheme" | "x-url-scheme" | "x-original-url" | "x-rewrite-url" | "x-script-name" => {
            Sender::TrustedProxy
        }
        _ if name.starts_with("x-forwarded") => Sender::TrustedProxy,
        _ if is_hop_by_hop(name) || name.starts_with("x-fission-") || name.starts_with("x-console-") => Sender::Nobody,
        _ => Sender::Anyone,
    }
}

fn is_our_token(request: &HttpRequest, authorization: &str, audience: Audience) -> bool {
    let Some(bearer) = caller::bearer(authorization) else { return false };
    let used = audience == Audience::Owner || request.headers().contains_key(caller::TOKEN_HEADER);
    (used && caller::token(request.headers()) == Some(bearer))
        || AppState::of(request).service.tenants.recognises(bearer)
}
