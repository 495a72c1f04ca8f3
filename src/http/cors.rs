//! Which other origins' pages may read our answers. Tokens travel in headers, so cookies are never allowed along.

use actix_web::http::Method;
use actix_web::http::header::{self, HeaderMap, HeaderValue};
use actix_web::{HttpRequest, HttpResponse};

use super::caching;

/// The request's origin, if it is one of `allowed`.
pub fn allowed_origin(request: &HttpRequest, allowed: &[String]) -> Option<HeaderValue> {
    if allowed.is_empty() {
        return None;
    }
    let origin = request.headers().get(header::ORIGIN)?;
    allowed.iter().any(|allowed| allowed == "*" || origin == allowed).then(|| origin.clone())
}

/// The answer, if this is a preflight. The real request is checked like any other.
pub fn preflight(request: &HttpRequest) -> Option<HttpResponse> {
    let method =
        request.headers().get(header::ACCESS_CONTROL_REQUEST_METHOD).filter(|_| request.method() == Method::OPTIONS)?;
    let usual = HeaderValue::from_static("Authorization, Content-Type, X-Auth-Token");
    let headers = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS).unwrap_or(&usual);
    Some(
        HttpResponse::NoContent()
            .insert_header((header::ACCESS_CONTROL_ALLOW_METHODS, method.clone()))
            .insert_header((header::ACCESS_CONTROL_ALLOW_HEADERS, headers.clone()))
            .insert_header((header::ACCESS_CONTROL_MAX_AGE, 600))
            .finish(),
    )
}

pub fn allow(headers: &mut HeaderMap, origin: HeaderValue) {
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.append(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
    caching::vary_by(headers, "Origin");
}
