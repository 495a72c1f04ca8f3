//! A function's own host name: every path is the function's, and who may call it is as under `/fn`.

use actix_web::{HttpRequest, HttpResponse, web::Payload};

use super::call_headers::Audience;
use super::error::{ApiResult, wrong_method};
use super::{AppState, caller, direct};
use crate::error::{Code, Error, Result};
use crate::service::{Freshness, Resolution};

pub async fn call_host(request: HttpRequest, payload: Payload) -> ApiResult<HttpResponse> {
    match resolve(&request).await? {
        Some((Resolution::Found(found), audience)) => Ok(direct::call(&request, payload, found, audience).await?),
        Some((Resolution::WrongMethod { allow, .. }, _)) => Err(wrong_method(request.method().as_str(), &allow).into()),
        Some((Resolution::Missing, _)) | None => {
            Err(Error::new(Code::NotFound, "no function answers at this host name").into())
        }
    }
}

/// `None` if there is no such function, or the caller's token is someone else's.
async fn resolve(request: &HttpRequest) -> Result<Option<(Resolution, Audience)>> {
    let AppState { service, settings, .. } = AppState::of(request);
    let label = settings.host_label(request.headers()).unwrap_or_default().to_ascii_lowercase();
    let Some(owner) = service.tenants.by_host_label(&label).await? else { return Ok(None) };
    let (method, path) = (request.method().as_str(), request.path());
    let read = |freshness| service.route_cache.resolve_host(&owner, &label, method, path, freshness);

    let known = match read(Freshness::Cached).await? {
        None | Some(Resolution::Missing) => read(Freshness::Recent).await?,
        known => known,
    };
    if known.as_ref().is_some_and(Resolution::is_public) {
        return Ok(known.map(|public| (public, Audience::Public)));
    }
    if caller::has_unknown_bearer(request).await? {
        return Ok(None);
    }
    let own = match (caller::authenticate(request).await, known) {
        (Ok(tenant), found @ Some(Resolution::Found(_))) if tenant == owner => found,
        (Ok(tenant), _) if tenant == owner => read(Freshness::Current).await?,
        (Err(error), Some(_)) => return Err(error),
        (Ok(_), _) | (Err(_), None) => None,
    };
    Ok(own.map(|own| (own, Audience::Owner)))
}
