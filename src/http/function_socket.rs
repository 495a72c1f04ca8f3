//! The routes on a function's socket: a few of `/v1`'s own, for the function's tenant and with no token.

use std::sync::Arc;

use actix_web::{HttpResponse, Scope, guard, middleware::from_fn, web};
use utoipa_actix_web::service_config::ServiceConfig;

use super::error::ApiResult;
use super::{State, app, middleware::request_middleware, socket_caller::Undeployed, v1};
use crate::engine::{FunctionIdentity, FunctionRoutes};
use crate::error::{Code, Error};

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

async fn refuse() -> ApiResult<HttpResponse> {
    let message = "a function's socket serves only /v1/kv, POST /v1/jobs and POST /v1/functions/{name}/invoke";
    Err(Error::new(Code::Forbidden, message).into())
}

async fn refuse_undeployed() -> ApiResult<HttpResponse> {
    let message = "under `fission-console run` a function has only its state: deploy it to start jobs or call others";
    Err(Error::new(Code::Forbidden, message).into())
}
