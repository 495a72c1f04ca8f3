//! Triggers: the console API's time triggers, and `/v1`'s model of both kinds.

use std::str::FromStr;

use chrono::{DateTime, SecondsFormat, Utc};
use fission_crds::TimeTrigger;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::error::{Error, Result, quoted};
use crate::records::LastRun;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Timer {
    pub name: String,
    pub namespace: String,
    pub function: String,
    pub cron: String,
    pub method: String,
    pub subpath: String,
    pub enabled: bool,
    /// Each call's body.
    #[schema(value_type = Value)]
    pub event: Option<Box<RawValue>>,
    /// How many more attempts may follow a call that fails.
    #[serde(default)]
    pub retries: u32,
    /// The next five; none while it is paused.
    pub next_runs: Vec<DateTime<Utc>>,
    pub last_run: Option<LastRun>,
    #[schema(value_type = super::TimeTriggerObject)]
    pub raw: TimeTrigger,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TimerUpdated {
    pub updated: bool,
    pub trigger: Timer,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TimerDeleted {
    pub deleted: bool,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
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
    /// For `cron`: each call's body.
    #[schema(value_type = Value)]
    pub event: Option<Box<RawValue>>,
    /// For `cron`: how many more attempts may follow a call that fails.
    #[serde(default)]
    pub retries: u32,
    /// For `cron`, once it has run.
    pub last_run: Option<LastRun>,
    #[serde(serialize_with = "whole_seconds")]
    pub created_at: DateTime<Utc>,
}

/// The fraction serves only to order a list.
fn whole_seconds<S: Serializer>(time: &DateTime<Utc>, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&time.to_rfc3339_opts(SecondsFormat::Secs, true))
}
