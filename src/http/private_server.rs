//! A private server has relaxed defaults, so it refuses what does not come from its own machine's user: a tunnel, a
//! proxy, a rebound DNS name, or another site's page in that user's browser.

use std::net::IpAddr;

use actix_web::HttpRequest;
use actix_web::http::header::{self, HeaderName};

use super::function_domain::split_port;
use crate::error::{Code, Error, Result};

const PROXY_HEADERS: [&str; 6] =
    ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"];
const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
const FETCH_USER: HeaderName = HeaderName::from_static("sec-fetch-user");

/// `unlisted_in` is the CORS setting for this path, unless it lists the request's origin.
pub fn check(request: &HttpRequest, is_function_host: bool, unlisted_in: Option<&str>) -> Result<()> {
    let reason = if !is_function_host && !has_loopback_host(request) {
        "answers only to localhost; to reach it by another name, start it with --public-url".into()
    } else if let Some(name) = request.headers().keys().find(|name| PROXY_HEADERS.contains(&name.as_str())) {
        format!("the request has a proxy's header, {name}; to put it behind a proxy, start it with --public-url")
    } else if let Some(flag) = unlisted_in.filter(|_| is_change(request, is_function_host) && is_cross_origin(request))
    {
        format!(
            "takes no change or WebSocket from another origin's page; list that origin in {flag}, or, if it is this server's own \
             address, give it as --public-url"
        )
    } else {
        return Ok(());
    };
    Err(Error::new(Code::Forbidden, format!("this server is private, and {reason}")))
}

fn text(request: &HttpRequest, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

fn has_loopback_host(request: &HttpRequest) -> bool {
    let Some(host) = text(request, header::HOST) else { return true };
    let name = split_port(host).0;
    name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// A WebSocket starts as a GET, and CORS does not guard it. `GET /funcs?token=` needs no header, makes a tenant and sets
/// a cookie.
fn is_change(request: &HttpRequest, is_function_host: bool) -> bool {
    !request.method().is_safe()
        || request.headers().contains_key(header::UPGRADE)
        || (!is_function_host && request.match_info().as_str() == "/funcs")
}

fn is_cross_origin(request: &HttpRequest) -> bool {
    let site = text(request, FETCH_SITE);
    match text(request, header::ORIGIN) {
        // Our own pages have a referrer policy under which a browser may hide their origin.
        Some("null") => site != Some("same-origin"),
        Some(origin) => {
            let own = origin.strip_prefix("http://").zip(text(request, header::HOST));
            !own.is_some_and(|(origin, host)| origin.eq_ignore_ascii_case(host))
        }
        // An image's or a frame's GET has no origin. A link that the user follows is their own request.
        None => matches!(site, Some("cross-site" | "same-site")) && text(request, FETCH_USER).is_none(),
    }
}
