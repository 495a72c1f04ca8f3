//! The routes on a function's socket: a few of `/v1`'s own, for the function's tenant and with no token.

use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse, Scope, guard, middleware::from_fn, web};
use utoipa_actix_web::service_config::ServiceConfig;

use super::error::ApiResult;
use super::{AppState, State, app, middleware::request_middleware, v1};
use crate::auth::Tenant;
use crate::engine::{FunctionIdentity, FunctionRoutes};
use crate::error::{Code, Error, Result};
use crate::origin::{CallingFunction, Origin};
use crate::service::Freshness;
use crate::supervisor::{CALL_HEADER, CALLERS_HEADER};

/// Marks the routes of a function that no server has.
struct Undeployed;

pub fn function_routes(state: State) -> FunctionRoutes {
    mount(state, || {
        let routes = web::scope("/v1").configure(|config| v1::socket_routes(&mut ServiceConfig::new(config)));
        routes.default_service(web::to(refuse))
    })
}

/// For `run`: the key-value store alone.
pub fn state_routes(state: State) -> FunctionRoutes {
    mount(state, || {
        let routes = web::scope("/v1").configure(|config| v1::kv::routes(&mut ServiceConfig::new(config)));
        routes.app_data(Undeployed).default_service(web::to(refuse_undeployed))
    })
}

fn mount(state: State, routes: fn() -> Scope) -> FunctionRoutes {
    Arc::new(move |config: &mut web::ServiceConfig| {
        let all = web::scope("")
            .guard(guard::fn_guard(|request| request.req_data().contains::<FunctionIdentity>()))
            .service(routes())
            .default_service(web::to(refuse));
        app::add_data(config, state.clone());
        config.service(all.wrap(from_fn(request_middleware)));
    })
}

/// A worker may outlive its function and its tenant by a call, and then has no rights.
pub(super) async fn authorize(request: &HttpRequest, identity: FunctionIdentity) -> Result<Tenant> {
    if request.app_data::<Undeployed>().is_some() {
        return Ok(identity.tenant);
    }
    let (FunctionIdentity { tenant, id }, route_cache) = (identity, &AppState::of(request).service.route_cache);
    let function = match route_cache.function_by_id(&tenant, id, Freshness::Cached).await? {
        None => route_cache.function_by_id(&tenant, id, Freshness::Current).await?,
        found => found,
    };
    let function = function.ok_or_else(|| Error::new(Code::Forbidden, "this function has been deleted"))?;
    let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let caller = CallingFunction {
        name: function.name.clone(),
        call: text(CALL_HEADER).parse().ok(),
        chain: text(CALLERS_HEADER).split(',').filter_map(|id| id.parse().ok()).chain([id]).collect(),
    };
    Origin::amend(|origin| (origin.tenant, origin.caller) = (Some(tenant.clone()), Some(Arc::new(caller))));
    Ok(tenant)
}

async fn refuse() -> ApiResult<HttpResponse> {
    let message = "a function's socket serves only /v1/kv, POST /v1/jobs and POST /v1/functions/{name}/invoke";
    Err(Error::new(Code::Forbidden, message).into())
}

async fn refuse_undeployed() -> ApiResult<HttpResponse> {
    let message = "under `fission-console run` a function has only its state: deploy it to start jobs or call others";
    Err(Error::new(Code::Forbidden, message).into())
}
