//! `/invoke/{function id}`: a call with no token, to a function whose owner has made it public.

use actix_web::{HttpRequest, HttpResponse, web::Payload};

use crate::error::{Code, Error};
use crate::http::error::{ApiResult, wrong_method};
use crate::http::{AppState, call_headers::Audience, direct};
use crate::model::Captures;
use crate::service::{Freshness, Resolution};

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
        let captures = Captures { params: Vec::new(), below: format!("/{below}") };
        match Resolution::within(&function.access, &function, method, captures) {
            Resolution::Found(found) => return Ok(direct::call(&request, payload, found, Audience::Public).await?),
            Resolution::WrongMethod { allow: methods, .. } => allow = Some(methods),
            Resolution::Missing => {}
        }
    }
    Err(allow.map_or_else(missing, |allow| wrong_method(method, &allow)).into())
}
