//! The doors: each handler parses a request, calls the [`Service`] and renders the answer.

mod body;
mod caching;
mod caller;
mod conditional;
pub mod console;
mod cors;
mod direct;
mod error;
mod fields;
mod gate;
mod input;
pub mod invoke;
mod openapi;
pub mod operations;
mod overview;
mod private_server;
mod relay;
mod room;
mod settings;
pub mod v1;
mod web_console;

use std::sync::Arc;

use actix_web::dev::{ServiceFactory, ServiceRequest, ServiceResponse};
use actix_web::{App, HttpRequest, middleware, web};
use utoipa_actix_web::{AppExt, scope, service_config::ServiceConfig};

pub use error::ErrorBody;
pub use openapi::document as openapi_document;
pub use room::SHARES as ROOM_SHARES;
pub use settings::HttpSettings;

use crate::service::Service;
use crate::translate::RouteView;

/// What every handler shares.
pub struct AppState {
    pub service: Arc<Service>,
    settings: HttpSettings,
    write_limiter: caller::WriteLimiter,
    room: Arc<room::Room>,
    /// False once the server has been told to stop.
    pub ready: std::sync::atomic::AtomicBool,
}

type State = web::Data<AppState>;

impl AppState {
    pub fn new(service: Arc<Service>, settings: HttpSettings) -> web::Data<Self> {
        let write_limiter = caller::WriteLimiter::new(settings.rate_limit);
        let room = room::Room::new(settings.max_buffered);
        web::Data::new(Self { room, service, settings, write_limiter, ready: true.into() })
    }

    /// `None` for a trigger that is not served under `/fn`.
    fn route_url(&self, request: &HttpRequest, route: &RouteView) -> Option<String> {
        Some(format!("{}/fn{}", self.settings.base_url(request), route.pattern.as_ref()?.as_str()))
    }
}

pub fn app(
    state: State,
) -> App<
    impl ServiceFactory<ServiceRequest, Config = (), Response = ServiceResponse, Error = actix_web::Error, InitError = ()>,
> {
    let metrics_here = state.settings.metrics_listen.is_none();
    App::new()
        .app_data(state)
        .app_data(web::PathConfig::default().error_handler(|_, _| openapi::no_such_path().into()))
        .app_data(
            web::QueryConfig::default()
                .error_handler(|error, _| crate::error::Error::invalid(error.to_string()).into()),
        )
        // First, since it is the path that must be fast.
        .service(web::scope("/fn").default_service(web::to(direct::call_route)))
        .service(web::scope("/invoke").default_service(web::to(v1::call_by_id)))
        .into_utoipa_app()
        .configure(documented)
        .into_app()
        .configure(|config| {
            if metrics_here {
                config.service(operations::metrics);
            }
        })
        .configure(web_console::routes)
        .service(openapi::viewer())
        .default_service(web::to(openapi::unrouted))
        .wrap(middleware::from_fn(gate::pass))
}

/// The routes that the OpenAPI document describes.
fn documented(config: &mut ServiceConfig) {
    config
        .service(scope("/console/api").configure(console::routes).configure(v1::shared_routes))
        .configure(v1::routes)
        .configure(overview::routes)
        .configure(operations::routes);
}
