//! The cookie that the overview pages set, and that functions can neither read nor set.

use actix_web::{HttpRequest, http::header};
use cookie::{Cookie, SameSite, time::Duration};

const NAME: &str = "fission_console";

/// The value of a `Set-Cookie` header.
pub fn set(value: &str, path: &str, max_age_seconds: i64, secure: bool) -> String {
    let cookie = Cookie::build((NAME, value)).path(path).max_age(Duration::seconds(max_age_seconds));
    cookie.http_only(true).same_site(SameSite::Lax).secure(secure).to_string()
}

pub fn get(request: &HttpRequest) -> Option<String> {
    let lines = request.headers().get_all(header::COOKIE).filter_map(|line| str::from_utf8(line.as_bytes()).ok());
    let ours = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == NAME)?;
    Some(ours.value().into())
}

/// Takes a `name=value` pair or a `Set-Cookie` value. Malformed text that has our name counts as ours.
pub fn is_ours(text: &str) -> bool {
    // A browser sends a cookie that has no name as its value alone, so `=name=value` counts too.
    let text = text.trim_start_matches([' ', '\t', '=']);
    text.contains(NAME) && Cookie::parse(text).ok().is_none_or(|cookie| cookie.name() == NAME)
}
