//! How `/v1` shows an HTTPTrigger or a TimeTrigger.

use std::collections::HashMap;
use std::{fmt, str::FromStr};

use actix_web::HttpRequest;
use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::auth::Tenant;
use crate::error::{Error, Result, quoted};
use crate::http::caller;
use crate::records::LastRun;
use crate::service::Catalog;
use crate::translate::{RouteView, TimerView};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum TriggerType {
    Http,
    Cron,
}

impl FromStr for TriggerType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = [Self::Http, Self::Cron].into_iter().find(|kind| kind.to_string().eq_ignore_ascii_case(text));
        known.ok_or_else(|| Error::invalid(format!("{} is neither http nor cron", quoted(text))))
    }
}

impl fmt::Display for TriggerType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Http { "http" } else { "cron" })
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TriggerModel {
    pub id: Uuid,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: TriggerType,
    pub function: String,
    pub enabled: bool,
    /// For `http`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// For `cron`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// For `cron`, once it has run.
    pub last_run: Option<LastRun>,
    #[serde(serialize_with = "whole_seconds")]
    pub created_at: DateTime<Utc>,
}

impl TriggerModel {
    /// `function` is the id of the one that it calls, if that exists.
    pub(super) fn of_route(request: &HttpRequest, route: &RouteView, function: Option<Uuid>) -> Self {
        let state = caller::state(request);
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
            last_run,
            created_at: timer.created_at,
        }
    }

    pub(super) fn key(&self) -> (DateTime<Utc>, &str, Uuid) {
        (self.created_at, &self.name, self.id)
    }
}

/// The fraction serves only to order a list.
fn whole_seconds<S: Serializer>(time: &DateTime<Utc>, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&time.to_rfc3339_opts(SecondsFormat::Secs, true))
}

pub(in crate::http) async fn all(request: &HttpRequest, tenant: &Tenant, catalog: &Catalog) -> Vec<TriggerModel> {
    let mut last_runs = HashMap::new();
    if !catalog.timers.is_empty() {
        last_runs = caller::state(request).service.triggers.last_runs(tenant).await;
    }
    let http = |route: &RouteView| {
        TriggerModel::of_route(request, route, catalog.function(&route.function).ok().map(|function| function.id))
    };
    let cron = |timer: &TimerView| TriggerModel::of_timer(timer, last_runs.remove(&timer.id));
    catalog.routes.iter().map(http).chain(catalog.timers.iter().map(cron)).collect()
}

/// By name, or else by id.
pub(super) async fn find(request: &HttpRequest, tenant: &Tenant, key: &str) -> Result<TriggerModel> {
    let catalog = caller::state(request).service.functions.catalog(tenant).await?;
    let triggers = all(request, tenant, &catalog).await.into_iter();
    let matching = triggers.filter(|trigger| trigger.name == key || key.parse() == Ok(trigger.id));
    matching.min_by_key(|trigger| trigger.name != key).ok_or_else(|| Error::not_found("trigger", key))
}
