//! `/fn/{route}`: the request reaches the function as it came, and the response comes back unwrapped.

use std::borrow::Cow;

use actix_web::http::{ConnectionType, StatusCode};
use actix_web::{HttpMessage, HttpRequest, HttpResponse, ResponseError, web::Payload};

use super::error::{ApiError, ApiResult, wrong_method};
use super::{AppState, call_body, call_headers::Audience, caller, has_run, permissions, relay, version_choice};
use crate::auth::Tenant;
use crate::engine::Call;
use crate::error::{Code, Error, Result};
use crate::model::Method;
use crate::records::CallSource;
use crate::service::{Found, Freshness, Resolution, Service};

pub async fn call_route(request: HttpRequest, payload: Payload) -> ApiResult<HttpResponse> {
    let service = &AppState::of(&request).service;
    let path = request.uri().path().strip_prefix("/fn").unwrap_or_default();
    let method = request.method().as_str();
    let has_token = caller::token(request.headers()).is_some();

    // A public route comes first: its Authorization header is meant for the function, and may be no token of ours.
    let (resolution, audience) = match prefixed_route(service, method, path, has_token).await? {
        public if public.is_public() => (public, Audience::Public),
        _ if caller::has_unknown_bearer(&request).await? => (Resolution::Missing, Audience::Public),
        private => match (private, caller::authenticate(&request).await?) {
            (Resolution::Found(found), tenant) if found.function.tenant == tenant => {
                (Resolution::Found(found), Audience::Owner)
            }
            (_, tenant) => (own_route(service, &tenant, method, path).await?, Audience::Owner),
        },
    };
    match resolution {
        Resolution::Found(found) => Ok(call(&request, payload, found, audience).await?),
        Resolution::WrongMethod { allow, .. } => Err(wrong_method(method, &allow).into()),
        Resolution::Missing => Err(Error::new(Code::NotFound, "no function has this route").into()),
    }
}

pub async fn call(request: &HttpRequest, payload: Payload, found: Found, audience: Audience) -> Result<HttpResponse> {
    let Found { function, captures, head_as_get } = found;
    if audience == Audience::Owner {
        permissions::check_call(&function.name)?;
    }
    let (function, audience) = version_choice::for_route(request, function, audience).await?;
    let state = AppState::of(request);
    request.extensions_mut().insert(function.tenant.clone());
    state.buffer_budget.admit(&function.tenant)?;
    let (body, upload) = call_body::read(request, payload, &function).await?;
    let mut call = Call { upload, ..relay::to_call(request, &function, captures, body, audience) };
    if head_as_get {
        call.method = Method::GET.as_str().into();
    }
    let shown = |error| if audience == Audience::Public { for_the_public(error) } else { error };
    let answer = state.service.calls.open(&function, call, CallSource::Http.into()).await.map_err(shown)?;
    let response = match answer.response {
        Ok(response) => relay::to_response(request, &function, response, audience).await,
        Err(error) => Err(error),
    };
    let mut response = response.unwrap_or_else(|error| ApiError(shown(error)).error_response());
    if call_body::asks_for_websocket(request) && response.status() != StatusCode::SWITCHING_PROTOCOLS {
        response.head_mut().set_connection_type(ConnectionType::Close);
    }
    Ok(has_run::mark(response))
}

/// Without what only the owner may know.
fn for_the_public(error: Error) -> Error {
    match error.code {
        Code::FunctionError => Error::new(error.code, "the function failed; its owner can read why in its history"),
        Code::Suspended => Error::new(error.code, "this function is suspended"),
        _ => error,
    }
}

/// Looks among the routes of the tenant with the prefix that the path starts with.
async fn prefixed_route(service: &Service, method: &str, path: &str, has_token: bool) -> Result<Resolution> {
    let found = async {
        let Some(owner) = service.tenants.by_prefix(first_segment(path)).await? else { return Ok(Resolution::Missing) };
        match service.route_cache.resolve(&owner, method, path, Freshness::Cached).await? {
            Resolution::Missing => service.route_cache.resolve(&owner, method, path, Freshness::Recent).await,
            known => Ok(known),
        }
    };
    // The caller's own routes may be in memory while the store is down.
    found.await.or_else(|error| if has_token { Ok(Resolution::Missing) } else { Err(error) })
}

async fn own_route(service: &Service, tenant: &Tenant, method: &str, path: &str) -> Result<Resolution> {
    let path = if first_segment(path) == tenant.prefix() {
        Cow::from(path)
    } else {
        format!("/{}{path}", tenant.prefix()).into()
    };
    match service.route_cache.resolve(tenant, method, &path, Freshness::Cached).await? {
        found @ Resolution::Found(..) => Ok(found),
        _ => service.route_cache.resolve(tenant, method, &path, Freshness::Current).await,
    }
}

fn first_segment(path: &str) -> &str {
    path.split('/').nth(1).unwrap_or_default()
}
