//! A function, as the console API and `/v1` return it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa::openapi::{ObjectBuilder, OneOfBuilder, Ref, Type};
use uuid::Uuid;

use super::dialect::{Console, Dialect, V1};
use super::{CandidateModel, Variables};
use crate::model::{FunctionSettings, Language, SourceType};
use crate::service::FunctionStatus;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FunctionDetail {
    pub id: Uuid,
    pub name: String,
    pub namespace: String,
    #[serde(flatten, with = "Console")]
    #[schema(schema_with = Console::schema_of::<FunctionSettings>)]
    pub settings: FunctionSettings,
    /// `null` for a function that another tool made in an Environment that we do not know.
    pub language: Option<Language>,
    pub environment: String,
    /// Empty until it has code.
    pub package: String,
    /// The active version.
    pub version: Option<String>,
    /// The `/v1` upload that will be active once it is built.
    pub pending_version: Option<String>,
    pub candidate: Option<CandidateModel>,
    pub env_vars: Variables,
    /// Their names, sorted. No request gives their values.
    #[serde(default)]
    #[schema(required)]
    pub secrets: Vec<String>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    /// The text as it was sent; empty for an archive.
    pub code: String,
    pub source_type: SourceType,
    pub archive_filename: String,
    /// Empty, as are `methods` and `url`, for a function with no route.
    pub route: String,
    pub methods: Vec<String>,
    pub url: String,
    /// The function's own origin; `null` on a server with no function domain.
    pub host_url: Option<String>,
    /// Whether anyone can call it without a token, by its route or by an enabled `http` trigger.
    pub public: bool,
    /// What would help, while its calls keep waiting at a `concurrency` of 1.
    pub advice: Option<String>,
    #[schema(value_type = super::FunctionObject)]
    pub raw: fission_crds::Function,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FunctionModel {
    pub id: Uuid,
    pub name: String,
    #[serde(flatten, with = "V1")]
    #[schema(schema_with = V1::schema_of::<FunctionSettings>)]
    pub settings: FunctionSettings,
    #[schema(schema_with = runtime_or_empty)]
    pub runtime: String,
    /// The version of the language that really runs it.
    pub runtime_version: Option<String>,
    pub language: Option<Language>,
    pub env_vars: Variables,
    /// Their names, sorted. No request gives their values.
    #[serde(default)]
    #[schema(required)]
    pub secrets: Vec<String>,
    /// Whether anyone can call it without a token, by its route or by an enabled `http` trigger.
    pub public: bool,
    /// The function's own origin; `null` on a server with no function domain.
    pub host_url: Option<String>,
    pub active_version: Option<String>,
    /// The upload that will be active once it is built.
    pub pending_version: Option<String>,
    pub candidate: Option<CandidateModel>,
    pub status: FunctionStatus,
    /// Why the latest upload failed.
    pub message: Option<String>,
    /// What would help, while its calls keep waiting at a `concurrency` of 1.
    pub advice: Option<String>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
}

fn runtime_or_empty() -> OneOfBuilder {
    OneOfBuilder::new()
        .description(Some("Empty where `language` is `null`."))
        .item(Ref::from_schema_name("Runtime"))
        .item(ObjectBuilder::new().schema_type(Type::String).enum_values(Some([""])))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FunctionCreated {
    pub name: String,
    pub namespace: String,
    pub environment: String,
    pub package: String,
    pub httptrigger: String,
    pub route: String,
    pub url: String,
    /// The function's own origin; `null` on a server with no function domain.
    pub host_url: Option<String>,
    pub source_type: SourceType,
    pub expires_at: Option<DateTime<Utc>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct CodeUpdated {
    pub updated: bool,
    pub package: String,
    pub version: Option<String>,
    /// Only where `candidate_percent` made the code the candidate. The other fields are then the active version's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub candidate: Option<CandidateModel>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TimeoutUpdated {
    pub updated: bool,
    pub timeout: u32,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FunctionDeleted {
    pub deleted: bool,
    pub name: String,
    pub package: String,
}
