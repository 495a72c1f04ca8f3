//! CORS. Tokens travel in headers, so credentials are never allowed.
//!
//! `actix-cors` answers the preflights of allowed origins. It does not wrap the app, where it would refuse the
//! preflights that a function answers itself, and overwrite a function's `Access-Control-Expose-Headers` and `Vary`.

use actix_cors::Cors;
use actix_web::dev::{Service, ServiceRequest, ServiceResponse, Transform};
use actix_web::http::header::{self, HeaderMap, HeaderValue};
use actix_web::http::{Method, StatusCode};
use actix_web::{HttpRequest, body::BoxBody, middleware::Next};

use super::caching;

const PREFLIGHT_MAX_AGE_SECONDS: usize = 600;

/// The request's origin, if it is one of `allowed`.
pub fn allowed_origin(request: &HttpRequest, allowed: &[String]) -> Option<HeaderValue> {
    if allowed.is_empty() {
        return None;
    }
    let origin = request.headers().get(header::ORIGIN)?;
    allowed.iter().any(|allowed| allowed == "*" || origin == allowed).then(|| origin.clone())
}

/// The method that the request asks permission for, if it is a preflight.
pub fn preflight_method(request: &HttpRequest) -> Option<Method> {
    let method = request.headers().get(header::ACCESS_CONTROL_REQUEST_METHOD);
    Method::from_bytes(method.filter(|_| request.method() == Method::OPTIONS)?.as_bytes()).ok()
}

/// Allows whatever is asked for: the real request is checked like any other.
pub async fn answer_preflight(
    request: ServiceRequest,
    method: Method,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    let cors = Cors::default().allow_any_origin().allowed_methods([method]).max_age(PREFLIGHT_MAX_AGE_SECONDS);
    let cors = if request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        cors.allow_any_header()
    } else {
        cors.allowed_headers(["Authorization", "Content-Type", "X-Auth-Token"])
    };
    let cors = cors.disable_vary_header().new_transform(next).await.expect("the policy is valid");
    let mut response = cors.call(request).await?.map_into_boxed_body();
    *response.response_mut().status_mut() = StatusCode::NO_CONTENT;
    Ok(response)
}

/// Lets the origin read the response, and keeps the headers that a function has set.
pub fn allow(headers: &mut HeaderMap, origin: HeaderValue) {
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.append(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
    caching::vary_by(headers, "Origin");
}
