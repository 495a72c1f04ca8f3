//! What the console API takes and gives of a function.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::http::{body::Zip, input};
use crate::model::{EnvVars, FunctionName, HandlerStyle, Language, Method, Route, SourceType, Ttl};
use crate::service::{Edit, Source};
use crate::translate::{FunctionChanges, RouteChanges};

/// A form with a zip beside its text fields. It serves the OpenAPI document alone.
#[derive(Serialize, ToSchema)]
pub struct Archive<T> {
    #[schema(value_type = String, format = Binary)]
    archive: (),
    #[serde(flatten)]
    fields: T,
}

/// The fields of a create. PATCH and the PUTs take any of them but `name`, `language` and `environment`.
#[derive(Default, Deserialize, ToSchema)]
pub struct FunctionFields {
    /// Required on create.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(value_type = Option<String>, max_length = 57, pattern = "^[a-z0-9]([a-z0-9-]*[a-z0-9])?$", example = "hello")]
    pub name: Option<FunctionName>,
    /// Required on create.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(example = "python")]
    pub language: Option<Language>,
    /// An Environment's name, such as `python-env`, in place of `language`.
    #[serde(default, deserialize_with = "input::text")]
    pub environment: Option<String>,
    /// Source text of at most 1 MB, where no archive is sent.
    #[schema(example = "def main(event, context): return 'hello'")]
    pub code: Option<String>,
    /// Such as `main.handler`.
    #[serde(default, deserialize_with = "input::text")]
    pub entrypoint: Option<String>,
    /// The path under `/fn`. A segment may be a `{parameter}`, and the last one `*`.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(value_type = Option<String>)]
    pub route: Option<Route>,
    /// `GET` by default.
    #[serde(default, deserialize_with = "input::methods")]
    #[schema(value_type = Option<Vec<String>>)]
    pub methods: Option<Vec<Method>>,
    /// Seconds; 60 by default.
    #[serde(default, deserialize_with = "input::positive")]
    pub timeout: Option<u32>,
    /// How long from now the function lives, such as `15m`, `12h` or `2d`. `null` removes it.
    #[serde(default, deserialize_with = "input::clearable")]
    #[schema(value_type = Option<String>, pattern = "^([0-9]+[mhd])*$")]
    pub ttl: Option<Option<Ttl>>,
    /// Whether the route answers without a token.
    #[serde(default, deserialize_with = "input::flag")]
    pub public: Option<bool>,
    /// Replaces all of them.
    #[serde(default, deserialize_with = "input::json")]
    pub env_vars: Option<EnvVars>,
    #[serde(default, deserialize_with = "input::positive")]
    pub memory_mb: Option<u32>,
    pub description: Option<String>,
    #[serde(default, deserialize_with = "input::text")]
    pub handler_style: Option<HandlerStyle>,
}

impl FunctionFields {
    pub(super) fn into_edit(self, zip: Option<Zip>) -> Edit {
        let Self {
            entrypoint,
            route,
            methods,
            timeout,
            ttl,
            public,
            env_vars,
            memory_mb,
            description,
            handler_style,
            code,
            ..
        } = self;
        let archive =
            zip.map(|Zip { bundle, filename }| Source::Files { bundle, source_type: SourceType::Archive, filename });
        Edit {
            changes: FunctionChanges {
                entrypoint,
                timeout,
                ttl,
                public,
                env_vars,
                memory_mb,
                description,
                handler_style,
                ..FunctionChanges::default()
            },
            route: (route.is_some() || methods.is_some()).then_some(RouteChanges { route, methods, enabled: None }),
            source: archive.or(code.map(Source::Code)),
        }
    }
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
    pub source_type: SourceType,
    pub expires_at: Option<DateTime<Utc>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FunctionDetail {
    pub id: Uuid,
    pub name: String,
    pub namespace: String,
    pub description: String,
    /// `null` for a function that another tool made in an Environment that we do not know.
    pub language: Option<Language>,
    pub environment: String,
    /// Empty until it has code.
    pub package: String,
    /// The active version.
    pub version: Option<String>,
    pub entrypoint: String,
    pub handler_style: HandlerStyle,
    pub timeout: u32,
    pub memory_mb: u32,
    pub env_vars: EnvVars,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    /// The text as it was sent; empty for an archive.
    pub code: String,
    pub source_type: SourceType,
    pub archive_filename: String,
    /// Empty, as are `methods` and `url`, for a function with no route.
    pub route: String,
    pub methods: Vec<String>,
    pub url: String,
    pub public: bool,
    /// The `Function` object.
    #[schema(value_type = Object)]
    pub raw: fission_crds::Function,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct CodeUpdated {
    pub updated: bool,
    pub package: String,
    pub version: Option<String>,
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
