//! A call whose answer is wrapped in JSON, as both APIs make it.

use std::collections::BTreeMap;

use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, ResponseError, web::Payload};
use base64::{Engine as _, prelude::BASE64_STANDARD};

use super::error::ApiError;
use super::{AppState, body, call_headers::Audience, relay};
use crate::auth::Tenant;
use crate::code::text::without_bom;
use crate::engine::{HeaderMap, Response};
use crate::error::{Code, Result};
use crate::model::{Captures, Method};
use crate::records::CallSource;
use crate::service::CallResult;
use crate::supervisor::as_text;
use crate::wire::Invoked;

/// Sends the request's body to the function as a POST, whatever its route allows.
pub async fn invoke(request: &HttpRequest, payload: Payload, tenant: &Tenant, function: &str) -> Result<HttpResponse> {
    let service = &AppState::of(request).service;
    let function = service.route_cache.function(tenant, function).await?;
    let body = body::of_call(request, payload, &function).await?;
    let text = without_bom(&body);
    let body = if text.len() < body.len() && is_json(text) { body.slice_ref(text) } else { body };
    let captures = Captures { params: Vec::new(), below: "/".into() };
    let mut call = relay::to_call(request, &function, captures, body, Audience::Owner);
    (call.method, call.is_direct) = (Method::POST.as_str().into(), true);

    // `curl -d` calls everything a form, and fetch() calls it text.
    let is_default_type = call.headers.get(header::CONTENT_TYPE).is_none_or(|value| {
        value.as_bytes().starts_with(b"application/x-www-form-urlencoded") || value == "text/plain;charset=UTF-8"
    });
    if is_default_type && is_json(&call.body) {
        call.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    // That is about our answer. The function's goes into it as text.
    call.headers.remove(header::ACCEPT_ENCODING);
    let budget = &AppState::of(request).buffer_budget;
    budget.admit(tenant)?;
    let (answer, mut reservation) =
        (service.calls.open(&function, call, CallSource::Invoke.into()).await?, budget.reserve(request));
    Ok(wrap(answer.collect(async |size| reservation.wait_for(size, service.limits.max_body).await).await))
}

fn is_json(body: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(body).is_ok()
}

pub fn wrap(called: CallResult) -> HttpResponse {
    let CallResult { id, duration, logs, response } = called;
    let (response, error) = match response {
        Ok(response) => (response, None),
        Err(error) if error.code == Code::FunctionError => {
            let body = format!("{}\n\n{}", error.message, error.log()).trim_end().to_owned().into();
            (Response { status: error.code.status(), headers: HeaderMap::new(), body }, Some(error.message))
        }
        Err(error) => return relay::has_run(ApiError(error).error_response()),
    };
    let mut headers = BTreeMap::<String, String>::new();
    for (name, value) in as_text(&response.headers) {
        headers.entry(name.into()).and_modify(|earlier| earlier.extend([", ", &value])).or_insert(value.into());
    }
    let invoked = Invoked {
        id,
        status: response.status,
        latency_ms: duration.as_millis() as u64,
        response_raw: String::from_utf8_lossy(&response.body).into(),
        response_base64: str::from_utf8(&response.body).is_err().then(|| BASE64_STANDARD.encode(&response.body)),
        headers,
        logs,
        error,
    };
    relay::has_run(HttpResponse::Ok().json(invoked))
}
