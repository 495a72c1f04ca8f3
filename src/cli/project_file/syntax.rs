//! The file as it is written. No table uses `#[serde(flatten)]`, which would lose the line of an error.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroU32;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;
use toml::Spanned;

use crate::cli::client::Event;
use crate::cli::input::text_file;
use crate::model::input::{methods, text_or_empty as parsed};
use crate::model::{EnvVars, HandlerStyle, Language, Method, Packaging, Route, Schedule, Subpath};

pub(super) type Named<T> = BTreeMap<Spanned<String>, T>;

pub struct ProjectFile {
    pub(super) path: PathBuf,
    text: String,
    pub(super) top: Top,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Top {
    pub name: Spanned<String>,
    #[serde(default)]
    pub defaults: FunctionTable,
    pub functions: Named<FunctionTable>,
    #[serde(default)]
    pub environments: Named<Environment>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Environment {
    pub suffix: Option<String>,
    pub defaults: FunctionTable,
    pub functions: Named<FunctionTable>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FunctionTable {
    pub path: Option<PathBuf>,
    pub shared: Vec<PathBuf>,
    #[serde(deserialize_with = "parsed")]
    pub language: Option<Language>,
    pub entrypoint: Option<String>,
    #[serde(deserialize_with = "parsed")]
    pub handler_style: Option<HandlerStyle>,
    #[serde(deserialize_with = "parsed")]
    pub packaging: Option<Packaging>,
    pub description: Option<String>,
    #[serde(deserialize_with = "parsed")]
    pub route: Option<Route>,
    #[serde(deserialize_with = "methods")]
    pub methods: Option<Vec<Method>>,
    pub public: Option<bool>,
    pub timeout: Option<NonZeroU32>,
    pub memory_mb: Option<NonZeroU32>,
    pub concurrency: Option<NonZeroU32>,
    pub on_failure: Option<Spanned<String>>,
    pub env_files: Vec<PathBuf>,
    pub env_vars: EnvVars,
    pub secrets: Vec<Spanned<String>>,
    pub schedules: Named<ScheduleTable>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ScheduleTable {
    #[serde(deserialize_with = "parsed")]
    pub cron: Option<Schedule>,
    #[serde(deserialize_with = "parsed")]
    pub method: Option<Method>,
    #[serde(deserialize_with = "parsed")]
    pub subpath: Option<Subpath>,
    #[serde(deserialize_with = "event")]
    pub event: Option<Event>,
    pub retries: Option<u32>,
    pub enabled: Option<bool>,
}

impl ProjectFile {
    /// Checks every environment, so that a mistake in production's shows when staging is deployed.
    pub fn read(path: &Path) -> Result<Self> {
        let text = text_file(path)?;
        let top = toml::from_str(&text)
            .map_err(|error| error_in(path, &text, error.span().unwrap_or_default(), error.message()))?;
        let file = Self { path: path.into(), text, top };
        file.all_functions()?;
        Ok(file)
    }

    pub fn name(&self) -> &str {
        self.top.name.get_ref()
    }

    /// What its paths start from.
    pub fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    pub(super) fn error_at(&self, place: &Spanned<String>, message: impl Display) -> anyhow::Error {
        error_in(&self.path, &self.text, place.span(), message)
    }
}

fn error_in(path: &Path, text: &str, span: Range<usize>, message: impl Display) -> anyhow::Error {
    let line = 1 + text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
    anyhow!("{}, line {line}: {message}", path.display())
}

fn event<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Event>, D::Error> {
    let json = to_json(toml::Value::deserialize(input)?).ok_or_else(|| D::Error::custom("JSON has no nan or inf"))?;
    serde_json::value::to_raw_value(&json).map(Event).map(Some).map_err(D::Error::custom)
}

fn to_json(value: toml::Value) -> Option<Value> {
    Some(match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => serde_json::Number::from_f64(number)?.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect::<Option<_>>()?,
        toml::Value::Table(table) => {
            table.into_iter().map(|(key, value)| Some((key, to_json(value)?))).collect::<Option<_>>()?
        }
    })
}
