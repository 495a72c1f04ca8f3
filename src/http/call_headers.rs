//! Which headers pass between a caller and a function, and which we add.

use actix_web::HttpRequest;
use actix_web::http::header::{self, HeaderMap, HeaderName, HeaderValue};

use super::{AppState, caching, caller, cookies::Cookies, forwarded::Forwarded};
use crate::model::{Captures, is_hop_by_hop, may_send};
use crate::service::Callable;
use crate::supervisor;

const FORWARDED_PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");
const FULL_URL: HeaderName = HeaderName::from_static("x-fission-full-url");

/// Whether the caller has shown that the function is theirs.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Owner,
    Public,
}

/// All of a call's headers but those of its body's framing.
pub fn for_function(
    request: &HttpRequest,
    function: &Callable,
    captures: &Captures,
    audience: Audience,
) -> supervisor::HeaderMap {
    let (sent, is_function_host) = (request.headers(), is_function_host(request));
    let forwarded = Forwarded::of(request, is_function_host);
    let connection = sent.get(header::CONNECTION).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (mut headers, host) = (supervisor::HeaderMap::with_capacity(sent.len() + 6), to_value(&forwarded.host));
    let mut add = |name, value: Option<HeaderValue>| _ = value.map(|value| headers.append(name, value));
    add(header::HOST, host.clone());
    for (name, value) in sent {
        let text = || String::from_utf8_lossy(value.as_bytes());
        let value = match name.as_str() {
            name if !may_send(name, forwarded.is_trusted) => continue,
            name if connection.split(',').any(|listed| listed.trim().eq_ignore_ascii_case(name)) => continue,
            "authorization" if is_our_token(request, &text(), audience) => continue,
            "content-encoding" if !function.is_app => continue,
            "cookie" => {
                Cookies::of(request, &function.tenant, is_function_host).for_function(&text()).and_then(to_value)
            }
            _ => Some(value.clone()),
        };
        add(name.clone(), value);
    }

    let above = request.path().strip_suffix(&captures.below).unwrap_or(request.path());
    let prefix = [forwarded.base_path, above.trim_end_matches('/')].concat();
    add(header::X_FORWARDED_FOR, to_value(forwarded.address.to_string()));
    add(header::X_FORWARDED_PROTO, Some(HeaderValue::from_static(forwarded.scheme)));
    add(header::X_FORWARDED_HOST, host);
    add(FORWARDED_PREFIX, to_value(prefix).filter(|prefix| !prefix.is_empty()));
    // Where handlers written for Fission look for these.
    add(FULL_URL, to_value(request.uri().path_and_query().map_or("/", |url| url.as_str())));
    for (name, value) in captures.params.iter().filter(|(name, value)| name != "*" && !value.contains(char::is_control))
    {
        if let Ok(name) = format!("x-fission-params-{name}").try_into() {
            add(name, to_value(value));
        }
    }
    headers
}

fn to_value(text: impl AsRef<str>) -> Option<HeaderValue> {
    HeaderValue::from_str(text.as_ref()).ok()
}

/// Adds the headers of a function's response to `headers`.
pub fn for_caller(
    request: &HttpRequest,
    function: &Callable,
    audience: Audience,
    given: &supervisor::HeaderMap,
    headers: &mut HeaderMap,
) {
    let is_function_host = is_function_host(request);
    for (name, value) in given {
        let value = match name.as_str() {
            name if is_hop_by_hop(name) => None,
            "set-cookie" => Cookies::of(request, &function.tenant, is_function_host)
                .for_caller(&String::from_utf8_lossy(value.as_bytes()))
                .and_then(to_value),
            // It clears the cookies of the whole registrable domain, which has other tenants' host names too.
            "clear-site-data" => None,
            // These affect the whole origin.
            "service-worker-allowed" | "strict-transport-security" | "alt-svc" | "nel" | "report-to" => {
                is_function_host.then(|| value.clone())
            }
            _ => Some(value.clone()),
        };
        if let Some(value) = value {
            headers.append(name.clone(), value);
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

fn is_our_token(request: &HttpRequest, authorization: &str, audience: Audience) -> bool {
    let Some(bearer) = caller::bearer(authorization) else { return false };
    let used = audience == Audience::Owner || request.headers().contains_key(caller::TOKEN_HEADER);
    (used && caller::token(request.headers()) == Some(bearer))
        || AppState::of(request).service.tenants.recognises(bearer)
}
