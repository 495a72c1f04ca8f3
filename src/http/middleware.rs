//! The middleware around every request: its id, a private server's checks, CORS, caching, the log, metrics and traces.

use std::time::Instant;

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::error::InternalError;
use actix_web::http::header::{self, HeaderValue};
use actix_web::middleware::Next;
use actix_web::{HttpMessage, ResponseError};
use uuid::Uuid;

use super::error::ApiError;
use super::has_run::HasRun;
use super::uncancellable::Uncancellable;
use super::{AppState, buffer_budget, caching, cors, private_server, route_table};
use crate::auth::Tenant;
use crate::metrics::METRICS;
use crate::model::Method;
use crate::origin::Origin;
use crate::supervisor::{REQUEST_ID, id_header};
use crate::trace::{self, Span, SpanKind, TraceContext};

pub async fn request_middleware(
    mut request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse, actix_web::Error> {
    let (started, id) = (Instant::now(), Uuid::now_v7());
    let sent_trace = TraceContext::read(|name| request.headers().get(name)?.to_str().ok());
    let span = Span::start("request", SpanKind::Server, || sent_trace.clone());
    let source =
        Origin { request_id: Some(id), trace: span.as_ref().map_or(sent_trace, Span::context), ..Origin::default() };
    let is_function_host = AppState::of(request.request()).settings.host_label(request.headers()).is_some();
    let is_under = |root: &&str| request.path().strip_prefix(root).is_some_and(|rest| rest.starts_with('/'));
    let call_prefix = if is_function_host { Some("host") } else { ["/fn", "/invoke"].into_iter().find(is_under) };
    // Uptime monitors ask with HEAD. The connection remembers that, and sends no body.
    if call_prefix.is_none() && request.method() == "HEAD" {
        request.head_mut().method = actix_web::http::Method::GET;
    }
    let settings = &AppState::of(request.request()).settings;
    let (origins, origins_flag) = match call_prefix {
        Some(_) => (&settings.fn_cors_origins, "--fn-cors-origins"),
        None => (&settings.cors_origins, "--cors-origins"),
    };
    let origin = cors::allowed_origin(request.request(), origins);

    let mut response = if settings.is_private()
        && let Err(error) =
            private_server::check(request.request(), is_function_host, origin.is_none().then_some(origins_flag))
    {
        request.error_response(ApiError(error))
    } else if let Some(method) = origin.as_ref().and_then(|_| cors::preflight_method(request.request())) {
        Box::pin(cors::answer_preflight(request, method, next)).await?
    } else {
        let response = Uncancellable::new(source.scope(async move { next.call(request).await })).await;
        let response = response.map_err(|panic| {
            let mut response = ApiError(panic.clone()).error_response();
            response.headers_mut().insert(REQUEST_ID, id_header(id));
            InternalError::from_response(panic, response)
        })??;
        let request = response.request().clone();
        buffer_budget::charge_response(&AppState::of(&request).buffer_budget, response)
    };

    if let Some(origin) = origin {
        cors::allow(response.headers_mut(), origin);
    }
    if call_prefix.is_none() {
        response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        caching::no_store_by_default(response.headers_mut());
    }
    response.headers_mut().insert(REQUEST_ID, id_header(id));
    record(&response, call_prefix, started, id, span);
    Ok(response)
}

/// Records the metric, the span and the log line. The query string is left out, since it may hold a token.
fn record(
    response: &ServiceResponse,
    call_prefix: Option<&'static str>,
    started: Instant,
    id: Uuid,
    span: Option<Span>,
) {
    let (request, status, elapsed) = (response.request(), response.status().as_u16(), started.elapsed());
    let route = call_prefix.or_else(|| route_table::pattern(request)).unwrap_or("other");
    let method = Method::ALL.into_iter().find(|known| known == request.method()).unwrap_or("other");
    let class = ["1xx", "2xx", "3xx", "4xx", "5xx"].get(usize::from(status / 100) - 1).unwrap_or(&"other");
    METRICS
        .requests
        .get_or_create(&[("route", route), ("method", method), ("status", class)])
        .observe(elapsed.as_secs_f64());

    let extensions = request.extensions();
    let namespace = extensions.get::<Tenant>().map(Tenant::namespace);
    if let Some(span) = span {
        span.rename(format!("{method} {route}"));
        span.set("http.request.method", method);
        span.set("http.route", route);
        span.set("http.response.status_code", i64::from(status));
        span.set(trace::REQUEST_ID, id.to_string());
        namespace.inspect(|namespace| span.set(trace::TENANT, namespace.to_string()));
        if status >= 500 {
            span.fail(status);
        }
    }

    // A key of state is a function's data, such as a session's id.
    let is_state = route_table::is_state_key(route);
    let (path, micros) = (if is_state { route } else { request.path() }, elapsed.as_micros() as u64);
    // A call that has run is in history, and has its own line if it failed. Reads and state are too frequent to log.
    let has_run = response.response().extensions().contains::<HasRun>();
    if has_run || (status < 500 && (call_prefix.is_some() || is_state || request.method().is_safe())) {
        tracing::debug!(request_id = %id, namespace, method, path, status, micros, "request");
    } else {
        tracing::info!(request_id = %id, namespace, method, path, status, micros, "request");
    }
}
