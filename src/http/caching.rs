//! Keeps a response that depends on the token out of shared caches. Caches do not know that `X-Auth-Token` is a
//! credential, and would store such a response under its URL alone.

use std::borrow::Cow;

use actix_web::http::header::{self, HeaderMap, HeaderName, HeaderValue};

/// The directives that do not address shared caches.
const PRIVATE_DIRECTIVES: [&str; 8] = [
    "max-age",
    "no-cache",
    "no-store",
    "no-transform",
    "must-revalidate",
    "immutable",
    "stale-while-revalidate",
    "stale-if-error",
];

/// For the server's own responses, unless their handler has chosen a policy.
pub fn no_store_by_default(headers: &mut HeaderMap) {
    if !headers.contains_key(header::CACHE_CONTROL) {
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
}

/// For a function's response to its owner: their browser may cache it, for that token.
pub fn make_private(headers: &mut HeaderMap) {
    let mut policy = Cow::from("private");
    for value in headers.remove(header::CACHE_CONTROL) {
        // A directive with a quoted list of fields may be cut at a comma, so only its name is kept.
        let directives = value.to_str().unwrap_or_default().split(',').map(str::trim);
        for directive in directives.map(|directive| directive.split_once("=\"").map_or(directive, |(name, _)| name)) {
            let name = directive.split_once('=').map_or(directive, |(name, _)| name);
            if PRIVATE_DIRECTIVES.iter().any(|allowed| name.eq_ignore_ascii_case(allowed)) {
                policy.to_mut().extend([", ", directive]);
            }
        }
    }
    headers.retain(|name, _| !overrides_cache_control(name));
    headers.insert(header::CACHE_CONTROL, to_value(policy));
    vary_by(headers, "Authorization, X-Auth-Token");
}

/// Keeps `Vary` to one line, since some caches read no more.
pub fn vary_by(headers: &mut HeaderMap, names: &'static str) {
    let mut line = Cow::from(names);
    for earlier in headers.get_all(header::VARY).rev() {
        line = format!("{}, {line}", String::from_utf8_lossy(earlier.as_bytes())).into();
    }
    headers.insert(header::VARY, to_value(line));
}

fn to_value(text: Cow<'static, str>) -> HeaderValue {
    match text {
        Cow::Borrowed(text) => HeaderValue::from_static(text),
        Cow::Owned(text) => text.try_into().expect("it is made of header values"),
    }
}

/// What CDNs and nginx obey in place of `Cache-Control`.
fn overrides_cache_control(name: &HeaderName) -> bool {
    let name = name.as_str();
    name.ends_with("-cache-control") || matches!(name, "surrogate-control" | "edge-control" | "x-accel-expires")
}
