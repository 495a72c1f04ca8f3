//! The state that all handlers share.

use std::sync::{Arc, atomic::AtomicBool};

use actix_web::{HttpRequest, web};

use super::{buffer_budget::BufferBudget, settings::HttpSettings, write_limiter::WriteLimiter};
use crate::auth::Tenant;
use crate::descriptors::Connections;
use crate::service::{Service, host_label};
use crate::translate::RouteView;

pub struct AppState {
    pub service: Arc<Service>,
    pub(super) settings: HttpSettings,
    pub(super) write_limiter: WriteLimiter,
    pub(super) job_limiter: WriteLimiter,
    pub(super) buffer_budget: Arc<BufferBudget>,
    pub(super) connections: Arc<Connections>,
    /// False once the server has been told to stop.
    pub ready: AtomicBool,
}

pub(super) type State = web::Data<AppState>;

impl AppState {
    pub fn new(service: Arc<Service>, settings: HttpSettings, connections: Arc<Connections>) -> web::Data<Self> {
        let write_limiter = WriteLimiter::of_writes(settings.rate_limit);
        let job_limiter = WriteLimiter::of_jobs(settings.rate_limit);
        let buffer_budget = BufferBudget::new(settings.max_buffered);
        web::Data::new(Self {
            service,
            settings,
            write_limiter,
            job_limiter,
            buffer_budget,
            connections,
            ready: true.into(),
        })
    }

    pub(super) fn of(request: &HttpRequest) -> &Self {
        request.app_data::<State>().expect("the app registers its state")
    }

    /// `None` for a trigger that is not served under `/fn`.
    pub(super) fn route_url(&self, request: &HttpRequest, route: &RouteView) -> Option<String> {
        Some(format!("{}/fn{}", self.settings.base_url(request), route.pattern.as_ref()?.as_str()))
    }

    /// `None` on a server with no function domain.
    pub(super) fn host_url(&self, request: &HttpRequest, tenant: &Tenant, function: &str) -> Option<String> {
        self.settings.host_url(request, &host_label(tenant, function))
    }
}
