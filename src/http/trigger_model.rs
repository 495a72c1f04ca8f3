//! Builds `/v1`'s response about an HTTPTrigger or a TimeTrigger.

use std::collections::HashMap;

use actix_web::HttpRequest;
use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::AppState;
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::records::LastRun;
use crate::service::Catalog;
use crate::translate::{RouteView, TimerView};
use crate::wire::{TriggerModel, TriggerType};

impl TriggerModel {
    /// `function` is the id of the one that it calls, if that exists.
    pub(super) fn of_route(request: &HttpRequest, route: &RouteView, function: Option<Uuid>) -> Self {
        let state = AppState::of(request);
        Self {
            id: route.id,
            name: route.name.clone(),
            kind: TriggerType::Http,
            function: route.function.clone(),
            enabled: route.enabled,
            url: match function {
                Some(id) if route.opens_invoke => Some(format!("{}/invoke/{id}", state.settings.base_url(request))),
                _ => state.route_url(request, route),
            },
            schedule: None,
            event: None,
            retries: 0,
            last_run: None,
            created_at: route.created_at,
        }
    }

    pub(super) fn of_timer(timer: &TimerView, last_run: Option<LastRun>) -> Self {
        Self {
            id: timer.id,
            name: timer.name.clone(),
            kind: TriggerType::Cron,
            function: timer.function.clone(),
            enabled: timer.enabled,
            url: None,
            schedule: Some(timer.cron.clone()),
            event: timer.event.clone(),
            retries: timer.retries,
            last_run,
            created_at: timer.created_at,
        }
    }

    pub(super) fn key(&self) -> (DateTime<Utc>, &str, Uuid) {
        (self.created_at, &self.name, self.id)
    }
}

pub(super) async fn all(request: &HttpRequest, tenant: &Tenant, catalog: &Catalog) -> Vec<TriggerModel> {
    let mut last_runs = HashMap::new();
    if !catalog.timers.is_empty() {
        last_runs = AppState::of(request).service.triggers.last_runs(tenant, &catalog.timers).await;
    }
    let http = |route: &RouteView| {
        TriggerModel::of_route(request, route, catalog.function(&route.function).ok().map(|function| function.id))
    };
    let cron = |timer: &TimerView| TriggerModel::of_timer(timer, last_runs.remove(&timer.id));
    catalog.routes.iter().map(http).chain(catalog.timers.iter().map(cron)).collect()
}

/// By name, or else by id.
pub(super) async fn find(request: &HttpRequest, tenant: &Tenant, key: &str) -> Result<TriggerModel> {
    let catalog = AppState::of(request).service.functions.catalog_of_trigger(tenant, key).await?;
    let triggers = all(request, tenant, &catalog).await.into_iter();
    let matching = triggers.filter(|trigger| trigger.name == key || key.parse() == Ok(trigger.id));
    matching.min_by_key(|trigger| trigger.name != key).ok_or_else(|| Error::not_found("trigger", key))
}
