//! What the console API takes of a function.

use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use utoipa::ToSchema;

use crate::error::{Error, Result};
use crate::http::body::Zip;
use crate::http::fields::{self, Fields};
use crate::model::{FunctionChanges, FunctionName, Language, Method, Route, Ttl, input};
use crate::service::{Edit, SubmittedCode};
use crate::translate::RouteChanges;
use crate::wire::{Console, Dialect, FunctionCreated, FunctionDetail};

/// A form with a zip beside its text fields. It serves the OpenAPI document alone.
#[derive(Serialize, ToSchema)]
pub struct Archive<T> {
    #[schema(schema_with = crate::http::schemas::zip_file)]
    archive: (),
    #[serde(flatten)]
    fields: T,
}

/// The fields of a create. PATCH and the PUTs take the same, but cannot rename a function or change its code's language.
#[derive(Deserialize, ToSchema)]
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
    /// The path under `/fn`. A segment may be a `{parameter}`, and the last one `*`.
    #[serde(default, deserialize_with = "input::text")]
    #[schema(value_type = Option<String>)]
    pub route: Option<Route>,
    /// `GET` by default; for an `app`, every method.
    #[serde(default, deserialize_with = "input::methods")]
    #[schema(value_type = Option<Vec<String>>)]
    pub methods: Option<Vec<Method>>,
    /// In a PATCH, a stored version to activate together with the other changes.
    #[serde(default, deserialize_with = "input::whole")]
    pub activate: Option<u32>,
    /// Read here and not by `changes`, since this API tells a blank from `null`.
    #[serde(default, deserialize_with = "ttl")]
    #[schema(ignore, value_type = Option<String>)]
    pub ttl: Option<TtlField>,
    #[serde(flatten, with = "Console")]
    #[schema(schema_with = Console::schema_of::<FunctionChanges>)]
    pub changes: FunctionChanges,
}

pub enum TtlField {
    Set(Ttl),
    Null,
    /// What a form has where nothing was typed.
    Blank,
}

fn ttl<'de, D: Deserializer<'de>>(input: D) -> Result<Option<TtlField>, D::Error> {
    Ok(Some(match Option::<String>::deserialize(input)?.as_deref().map(str::trim) {
        None => TtlField::Null,
        Some("") => TtlField::Blank,
        Some(text) => TtlField::Set(text.parse().map_err(D::Error::custom)?),
    }))
}

impl Fields for FunctionFields {
    fn model() -> Vec<String> {
        [fields::names::<FunctionDetail>(), fields::names::<FunctionCreated>()].concat()
    }
}

impl FunctionFields {
    pub(super) fn into_edit(self, zip: Option<Zip>) -> Result<Edit> {
        if self.activate.is_some() {
            return Err(Error::invalid("only a PATCH takes activate"));
        }
        let Self { name, environment, route, methods, code, .. } = self;
        let source = match (zip, code) {
            (Some(_), Some(code)) if !code.trim().is_empty() => {
                return Err(Error::invalid("send code or archive, not both"));
            }
            (zip, code) => zip.map(SubmittedCode::from).or(code.map(SubmittedCode::Text)),
        };
        let ttl = self.ttl.map(|field| if let TtlField::Set(ttl) = field { Some(ttl) } else { None });
        let changes = FunctionChanges { language: self.language, ttl, ..self.changes };
        let route = (route.is_some() || methods.is_some()).then_some(RouteChanges { route, methods, enabled: None });
        Ok(Edit { name, environment, changes, route, source })
    }
}
