//! What a request says about the version that is to answer it.

use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::header::HeaderName;

use super::{AppState, call_headers::Audience, caller, permissions};
use crate::error::{Code, Error, Result, quoted};
use crate::service::Callable;

const VERSION: HeaderName = HeaderName::from_static("x-console-version");
const AFFINITY: HeaderName = HeaderName::from_static("x-console-affinity");

/// For a call of a route, a host name or `/invoke/{id}`. A caller who names the version must be the owner.
pub async fn for_route(
    request: &HttpRequest,
    function: Arc<Callable>,
    audience: Audience,
) -> Result<(Arc<Callable>, Audience)> {
    let Some(number) = in_header(request)? else {
        let affinity = request.headers().get(AFFINITY).map(|value| value.as_bytes()).filter(|text| !text.is_empty());
        return Ok((function.by_share(affinity), audience));
    };
    // Boxed, to keep a warm call's future small.
    let named = Box::pin(async {
        if audience == Audience::Public
            && (caller::has_unknown_bearer(request).await? || caller::authenticate(request).await? != function.tenant)
        {
            return Err(Error::new(Code::Forbidden, "only the function's owner may send X-Console-Version"));
        }
        permissions::check_call(&function.name)?;
        AppState::of(request).service.route_cache.version(&function, number).await
    });
    Ok((named.await?, Audience::Owner))
}

pub fn in_header(request: &HttpRequest) -> Result<Option<u32>> {
    let mut sent = request.headers().get_all(VERSION).map(|value| String::from_utf8_lossy(value.as_bytes()));
    sent.try_fold(None, |earlier, text| agreeing(earlier, "X-Console-Version", &text))
}

/// The version that `invoke`'s query or its `header` names, and the rest of the query, which is the function's.
pub fn in_query(request: &HttpRequest, header: Option<u32>) -> Result<(Option<u32>, String)> {
    let (mut number, mut rest) = (header, Vec::new());
    for pair in request.query_string().split('&') {
        match url::form_urlencoded::parse(pair.as_bytes()).next() {
            Some((name, text)) if name == "version" => number = agreeing(number, "\"version\"", &text)?,
            _ => rest.push(pair),
        }
    }
    Ok((number, rest.join("&")))
}

fn agreeing(earlier: Option<u32>, field: &str, text: &str) -> Result<Option<u32>> {
    match (text.trim().parse(), earlier) {
        (Err(_), _) => Err(Error::invalid(format!("{field} must be a version's number, not {}", quoted(text)))),
        (Ok(number), Some(other)) if number != other => {
            Err(Error::invalid(format!("the request names two versions, {other} and {number}")))
        }
        (Ok(number), _) => Ok(Some(number)),
    }
}
