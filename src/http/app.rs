//! Assembles the routes and the middleware.

use std::sync::LazyLock;

use actix_web::dev::{ServiceFactory, ServiceRequest, ServiceResponse};
use actix_web::{App, guard, middleware::from_fn, web};
use utoipa_actix_web::AppExt;

use super::error::ApiError;
use super::route_table::{self, RouteTable};
use super::{State, direct, host_call, middleware::request_middleware, openapi, operations, v1, web_console};
use crate::error::Error;

/// Built on first use, since generating the OpenAPI document would slow the start.
static ROUTE_TABLE: LazyLock<RouteTable> = LazyLock::new(|| RouteTable::new(openapi::of_handlers()));

pub fn app(
    state: State,
) -> App<
    impl ServiceFactory<ServiceRequest, Config = (), Response = ServiceResponse, Error = actix_web::Error, InitError = ()>,
> {
    let metrics_here = state.settings.metrics_listen.is_none();
    let shared = state.clone();
    let is_function_host =
        guard::fn_guard(move |request| shared.settings.host_label(&request.head().headers).is_some());
    App::new()
        .configure(|config| add_data(config, state))
        // Before all the others, none of which may answer on a function's host name.
        .service(web::scope("").guard(is_function_host).default_service(web::to(host_call::call_host)))
        // Next, since it is the path that must be fast.
        .service(web::scope("/fn").default_service(web::to(direct::call_route)))
        .service(web::scope("/invoke").default_service(web::to(v1::call_by_id)))
        .into_utoipa_app()
        .configure(openapi::documented_routes)
        .into_app()
        .configure(|config| {
            if metrics_here {
                config.service(operations::metrics);
            }
        })
        .configure(web_console::routes)
        .service(openapi::viewer())
        .default_service(web::to(route_table::unmatched))
        .wrap(from_fn(request_middleware))
}

/// What handlers and extractors look up.
pub(super) fn add_data(config: &mut web::ServiceConfig, state: State) {
    let paths = web::PathConfig::default().error_handler(|_, _| ApiError(route_table::no_such_path()).into());
    let queries =
        web::QueryConfig::default().error_handler(|error, _| ApiError(Error::invalid(error.to_string())).into());
    config.app_data(state).app_data(&ROUTE_TABLE).app_data(paths).app_data(queries);
}
