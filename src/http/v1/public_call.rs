//! `/invoke/{function id}`: a call with no token, to a function whose owner has made it public.

use actix_web::{HttpRequest, HttpResponse, web::Payload};

use crate::error::{Code, Error};
use crate::http::error::{ApiResult, wrong_method};
use crate::http::{AppState, direct, relay::Audience};
use crate::model::Captures;
use crate::service::Freshness;
use crate::translate::PublicAccess;

pub async fn call_by_id(request: HttpRequest, payload: Payload) -> ApiResult<HttpResponse> {
    let missing = || Error::new(Code::NotFound, "function not found, or it has no enabled HTTP trigger");
    let service = &AppState::of(&request).service;
    let path = request.uri().path().strip_prefix("/invoke/").unwrap_or_default();
    let (id, below) = path.split_once('/').unwrap_or((path, ""));
    let id = id.parse().map_err(|_| missing())?;
    let owner = service.tenants.by_function_id(id).await?.ok_or_else(missing)?;
    let (method, mut allow) = (request.method().as_str(), None);
    for freshness in [Freshness::Cached, Freshness::Recent] {
        allow = None;
        let Some(function) = service.route_cache.function_by_id(&owner, id, freshness).await? else { continue };
        match &function.access {
            PublicAccess::Closed => {}
            PublicAccess::Methods(methods) if !methods.iter().any(|allowed| allowed == method) => {
                allow = Some(methods.clone())
            }
            PublicAccess::Methods(_) | PublicAccess::AnyMethod => {
                let captures = Captures { params: Vec::new(), below: format!("/{below}") };
                return Ok(direct::call(&request, payload, &function, captures, Audience::Public).await?);
            }
        }
    }
    Err(allow.map_or_else(missing, |allow| wrong_method(method, &allow)).into())
}
