//! For operators and their probes. None of these needs a token.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use actix_web::{HttpResponse, get, web::Json};
use serde::Serialize;
use tokio::sync::Mutex;
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use super::State;
use super::error::ApiResult;
use crate::error::Error;
use crate::metrics::METRICS;
use crate::model::Language;
use crate::wire::{ErrorBody, Status};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(health).service(ready).service(status);
}

#[derive(Serialize, ToSchema)]
#[schema(as = Alive)]
struct Liveness {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Liveness
#[utoipa::path(tag = "operations", security(()), responses((status = 200, body = Liveness)))]
#[get("/health")]
async fn health() -> Json<Liveness> {
    Json(Liveness { status: "ok" })
}

/// Readiness
///
/// 503 once the server is shutting down. A dependency's outage does not count, since warm calls need none.
#[utoipa::path(
    tag = "operations",
    security(()),
    responses((status = 200, body = Liveness), (status = 503, description = "`draining`", body = ErrorBody)),
)]
#[get("/ready")]
async fn ready(state: State) -> ApiResult<Json<Liveness>> {
    let alive = state.ready.load(Relaxed).then_some(Json(Liveness { status: "ok" }));
    Ok(alive.ok_or_else(Error::draining)?)
}

/// Which dependencies answer
#[utoipa::path(tag = "operations", security(()), responses((status = 200, body = Status)))]
#[get("/status")]
async fn status(state: State) -> Json<Status> {
    // This route needs no token, so the result is cached to protect the dependencies.
    const CACHE_TTL: Duration = Duration::from_secs(1);
    static LATEST: Mutex<Option<(Instant, Status)>> = Mutex::const_new(None);

    let mut latest = LATEST.lock().await;
    if let Some((_, known)) = latest.as_ref().filter(|(at, _)| at.elapsed() < CACHE_TTL) {
        return Json(known.clone());
    }
    let (service, mut checks) = (&state.service, state.service.health.checks().await);
    checks.push(state.connections.check());
    let found = Status {
        ok: checks.iter().all(|check| check.ok),
        version: env!("CARGO_PKG_VERSION").into(),
        demo_logins: service.tenants.demo_logins(),
        languages: Language::ALL
            .into_iter()
            .filter(|language| service.languages.runtime_version(*language).is_ok())
            .collect(),
        python_version: service.languages.runtime_version(Language::Python).ok(),
        checks,
    };
    *latest = Some((Instant::now(), found.clone()));
    Json(found)
}

#[get("/metrics")]
pub async fn metrics() -> HttpResponse {
    HttpResponse::Ok().content_type("application/openmetrics-text; version=1.0.0; charset=utf-8").body(METRICS.render())
}
