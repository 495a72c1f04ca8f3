//! Writing schedules, for `schedule`, `import` and a project file.

use anyhow::{Result, bail};
use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::{Api, Event, timer_path};
use crate::wire::{Timer, TimerUpdated};

/// All that can be set. An export stores it, so a new field needs `#[serde(default)]`.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct ScheduleSettings {
    pub cron: String,
    pub method: String,
    pub subpath: String,
    pub enabled: bool,
    #[serde(default)]
    pub event: Option<Event>,
    #[serde(default)]
    pub retries: u32,
}

impl From<&Timer> for ScheduleSettings {
    fn from(timer: &Timer) -> Self {
        Self {
            cron: timer.cron.clone(),
            method: timer.method.clone(),
            subpath: timer.subpath.clone(),
            enabled: timer.enabled,
            event: timer.event.clone().map(Event),
            retries: timer.retries,
        }
    }
}

/// Creates or updates a schedule, but never takes another function's.
pub async fn set(api: &Api, name: &str, function: &str, fields: &impl Serialize) -> Result<Timer> {
    match api.find::<Timer>(&timer_path(name, "")).await? {
        Some(timer) if timer.function != function => {
            bail!("the schedule {name} belongs to the function {}; it needs another name", timer.function)
        }
        found => write(api, name, function, fields, found.is_some()).await,
    }
}

pub async fn write(api: &Api, name: &str, function: &str, fields: &impl Serialize, exists: bool) -> Result<Timer> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Body<'a, T> {
        name: &'a str,
        function_name: &'a str,
        #[serde(flatten)]
        fields: T,
    }
    let body = Body { name, function_name: function, fields };
    if exists {
        change(api, name, &body).await
    } else {
        api.write(Method::POST, "/console/api/timetriggers", &body).await
    }
}

pub async fn change(api: &Api, name: &str, fields: &impl Serialize) -> Result<Timer> {
    Ok(api.write::<TimerUpdated>(Method::PUT, &timer_path(name, ""), fields).await?.trigger)
}
