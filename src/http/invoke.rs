//! A call whose answer is wrapped in JSON, as both APIs make it.

use std::collections::BTreeMap;

use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, ResponseError, web::Payload};
use base64::{Engine as _, prelude::BASE64_STANDARD};
use utoipa::IntoParams;

use super::error::ApiError;
use super::{AppState, body, call_headers::Audience, has_run, relay, version_choice};
use crate::auth::Tenant;
use crate::code::text::without_bom;
use crate::engine::{HeaderMap, Response};
use crate::error::{Code, Error, Result, quoted};
use crate::model::{Captures, Method, Subpath};
use crate::records::CallSource;
use crate::service::CallResult;
use crate::supervisor::as_text;
use crate::wire::Invoked;

/// The headers that make the call an HTTP request of the caller's choice.
#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct CallAs {
    /// The method that the function sees, in place of POST.
    #[param(rename = "X-Console-Method", value_type = Option<String>, nullable = false)]
    method: Option<Method>,
    /// The path that the function sees, in place of `/`.
    #[param(rename = "X-Console-Path", nullable = false)]
    path: Option<String>,
    /// The version that must answer: the active one, which is the default, or the candidate.
    #[param(rename = "X-Console-Version", nullable = false)]
    version: Option<u32>,
}

impl CallAs {
    fn of(request: &HttpRequest) -> Result<Self> {
        let text = |name| request.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        Ok(Self {
            method: text("x-console-method").map(|method| method.parse()).transpose()?,
            path: text("x-console-path").map(|path| checked_path(&path)).transpose()?,
            version: version_choice::in_header(request)?,
        })
    }
}

/// On Fission the path may be added to a URL of the router's, so it has the rules of a schedule's.
fn checked_path(path: &str) -> Result<String> {
    if path.contains('?') {
        return Err(Error::invalid(format!("the path {} has a query; send that as the request's own", quoted(path))));
    }
    Ok(path.parse::<Subpath>()?.rooted())
}

/// Sends the request's body to the function, by default as a POST, whatever its route allows.
pub async fn invoke(request: &HttpRequest, payload: Payload, tenant: &Tenant, function: &str) -> Result<HttpResponse> {
    let (service, CallAs { method, path, version }) = (&AppState::of(request).service, CallAs::of(request)?);
    let (version, query) = version_choice::in_query(request, version)?;
    let mut function = service.route_cache.function(tenant, function).await?;
    if let Some(number) = version {
        function = service.route_cache.version(&function, number).await?;
    }
    let body = body::of_call(request, payload, &function).await?;
    let text = without_bom(&body);
    let body = if text.len() < body.len() && is_json(text) { body.slice_ref(text) } else { body };
    let is_direct = method.is_none() && path.is_none();
    let captures = Captures { params: Vec::new(), below: path.unwrap_or_else(|| "/".into()) };
    let mut call = relay::to_call(request, &function, captures, body, Audience::Owner);
    (call.method, call.is_direct) = (method.unwrap_or(Method::POST).as_str().into(), is_direct);
    call.query = query;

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
        Err(error) => return has_run::mark(ApiError(error).error_response()),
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
    has_run::mark(HttpResponse::Ok().json(invoked))
}
