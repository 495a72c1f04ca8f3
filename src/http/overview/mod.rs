//! `/funcs`: one page with a tenant's functions and triggers, for curl or for a browser.

mod page;
mod session;
mod words;

use actix_web::http::header;
use actix_web::web::{Json, Path, Payload, Query};
use actix_web::{HttpRequest, HttpResponse, get, patch};
use chrono::{DateTime, TimeDelta, Utc};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_actix_web::service_config::ServiceConfig;

use self::{page::Page, session::Viewer, words::Words};
use super::v1::source::{self, SourceFile, SourceQuery};
use super::v1::{path_params::NamePath, triggers, triggers::TriggerFields};
use super::{State, body, caller, session_cookie, trigger_model};
use crate::http::error::ApiResult;
use crate::wire::TriggerModel;

const TICKET_TTL: TimeDelta = TimeDelta::minutes(1);
const COOKIE_TTL: TimeDelta = TimeDelta::hours(1);
/// A URL here may hold a token or a ticket.
const NO_REFERRER: (header::HeaderName, &str) = (header::REFERRER_POLICY, "no-referrer");

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(enter_overview).service(get_overview).service(get_overview_source).service(patch_overview_trigger);
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TokenQuery {
    /// In place of a header.
    token: Option<String>,
}

/// Go to a token's overview
///
/// The redirect carries a ticket that is good for a minute, and sets a cookie that is good for an hour. Both end
/// sooner if the token expires. A key gets neither.
#[utoipa::path(tag = "overview", params(TokenQuery), responses((status = 302, description = "To /funcs/{ns}")))]
#[get("/funcs")]
async fn enter_overview(
    state: State,
    query: Query<TokenQuery>,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<HttpResponse> {
    body::check_unread(&request, &mut payload.into_inner()).await?;
    let token = query.token.as_deref().map_or_else(|| caller::required_token(&request), Ok)?;
    let grant = state.service.tenants.grant(token).await?;
    let public_url = state.settings.public_url.as_ref();
    let root = format!("{}/funcs", public_url.map_or("", |url| url.path().trim_end_matches('/')));
    let page = format!("{root}/{}", grant.tenant.v1_namespace());
    // A ticket or a cookie would have all the owner's rights, and outlast the key.
    match (&grant.key, &query.token) {
        (Some(stored), Some(_)) => return Err(stored.key.refusal("must be sent in a header").into()),
        (Some(_), None) => return Ok(HttpResponse::Found().insert_header((header::LOCATION, page)).finish()),
        (None, _) => {}
    }
    let (key, now) = (state.service.tenants.signing_key().await?, Utc::now());
    let expiry = |ttl| grant.expires_at.unwrap_or(DateTime::<Utc>::MAX_UTC).min(now + ttl);
    let [ticket, cookie] =
        [TICKET_TTL, COOKIE_TTL].map(|ttl| session::issue(key, &grant.tenant, grant.stand, expiry(ttl)));
    let secure = public_url.is_some_and(|url| url.scheme() == "https");
    let ttl = (expiry(COOKIE_TTL) - now).num_seconds().max(0);
    Ok(HttpResponse::Found()
        .insert_header((header::LOCATION, format!("{page}?ticket={ticket}")))
        .insert_header((header::SET_COOKIE, session_cookie::set(&cookie, &root, ttl, secure)))
        .insert_header(NO_REFERRER)
        .finish())
}

/// A tenant's functions and triggers
#[utoipa::path(tag = "overview", responses((status = 200, content((String = "text/plain"), (String = "text/html")))))]
#[get("/funcs/{ns}")]
async fn get_overview(state: State, Viewer(tenant): Viewer, request: HttpRequest) -> ApiResult<HttpResponse> {
    let catalog = state.service.functions.catalog(&tenant).await?;
    let mut uploads = Vec::new();
    for function in &catalog.functions {
        uploads.push(state.service.functions.uploads(&tenant, function).await?);
    }
    let triggers = trigger_model::all(&request, &tenant, &catalog).await;
    let page = |words| Page::new(tenant.v1_namespace(), words, &catalog, &uploads, &triggers);
    let mut response = HttpResponse::Ok();
    response.insert_header(NO_REFERRER);
    let accepted = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    Ok(if accepted.contains("text/html") {
        response.insert_header((header::CONTENT_SECURITY_POLICY, page::policy()));
        response.content_type("text/html; charset=utf-8").body(page(Words::preferred(&request)).html())
    } else {
        response.content_type("text/plain; charset=utf-8").body(page(&words::ENGLISH).text())
    })
}

/// Read a function's files
#[utoipa::path(
    tag = "overview",
    params(SourceQuery),
    responses((status = 200, content((Vec<SourceFile> = "application/json"), ("text/plain"), ("application/zip")))),
)]
#[get("/funcs/{ns}/source/{name}")]
async fn get_overview_source(
    state: State,
    Viewer(tenant): Viewer,
    path: Path<NamePath>,
    query: Query<SourceQuery>,
) -> ApiResult<HttpResponse> {
    Ok(source::respond(&state, &tenant, &path.name, &query).await?)
}

/// Enable or disable a trigger, or change its schedule
#[utoipa::path(tag = "overview", request_body = TriggerFields, responses((status = 200, body = TriggerModel)))]
#[patch("/funcs/{ns}/triggers/{name}")]
async fn patch_overview_trigger(
    state: State,
    Viewer(tenant): Viewer,
    path: Path<NamePath>,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<Json<TriggerModel>> {
    state.write_limiter.check(&tenant)?;
    Ok(Json(triggers::change(&state, &request, &tenant, &path.name, payload).await?))
}
