//! What a call needs to know of a function.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::host_label::host_label;
use crate::auth::Tenant;
use crate::engine::Target;
use crate::model::{HandlerStyle, Language};
use crate::translate::{FunctionView, PublicAccess, RouteView};

#[derive(Clone)]
pub struct Callable {
    pub tenant: Tenant,
    pub id: Uuid,
    pub name: String,
    pub is_app: bool,
    pub(super) host_label: String,
    pub(super) public_route: bool,
    pub access: PublicAccess,
    /// What its routes take, with or without a token.
    pub(super) route_access: PublicAccess,
    pub(super) version: Option<u32>,
    pub(super) choice: Choice,
    /// With its percent.
    pub(super) candidate: Option<(u32, Arc<Callable>)>,
    pub(super) is_outdated: bool,
    pub(super) built_for: Option<String>,
    pub(super) target: Option<Target>,
    pub(super) on_failure: Option<String>,
    /// The end of a suspension changes each function that has a TTL, and so has it read again.
    expires_at: Option<DateTime<Utc>>,
}

/// How a call came to its version, which says what it runs if the function changes while it waits.
#[derive(Clone, Copy)]
pub(super) enum Choice {
    Active,
    /// It was drawn for the candidate's share.
    Share,
    /// Its caller named the version.
    Number(u32),
}

impl Callable {
    /// `routes` are the function's own.
    pub(super) fn of(tenant: &Tenant, function: &FunctionView, routes: &[RouteView], is_suspended: bool) -> Arc<Self> {
        let side = |function: &FunctionView, choice, candidate| {
            Arc::new(Callable {
                tenant: tenant.clone(),
                id: function.id,
                name: function.name.clone(),
                is_app: function.settings.handler_style == HandlerStyle::App,
                host_label: host_label(tenant, &function.name),
                public_route: function.settings.public_route,
                access: PublicAccess::of(function, routes),
                route_access: PublicAccess::of_routes(function, routes),
                version: function.version,
                choice,
                candidate,
                is_outdated: function.is_outdated,
                built_for: function.built_for.clone(),
                target: Target::of(function),
                on_failure: Some(function.settings.on_failure.clone()).filter(|name| !name.is_empty()),
                expires_at: function.settings.expires_at.filter(|_| !is_suspended),
            })
        };
        let candidate = function.candidate.as_ref().map(|it| (it.percent, side(&it.function, Choice::Share, None)));
        side(function, Choice::Active, candidate)
    }

    /// Whether it can read a body as it arrives, and accept a WebSocket. PHP must know a body's length first.
    pub fn takes_streams(&self) -> bool {
        self.is_app && self.target.as_ref().is_some_and(|target| target.language != Some(Language::Php))
    }

    pub(super) fn is_live(&self) -> bool {
        self.expires_at.is_none_or(|end| Utc::now() < end)
    }
}
