//! A language as `/v1` names it.

use std::str::FromStr;

use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

use crate::error::{Error, quoted};
use crate::language::Language;

/// Each stands for whichever version of its language the engine has.
const VERSIONED: [Runtime; 3] =
    [Runtime("python3.11", Language::Python), Runtime("nodejs20", Language::Nodejs), Runtime("go1.23", Language::Go)];

#[derive(Clone, Copy, Debug)]
pub struct Runtime(&'static str, Language);

impl Runtime {
    pub fn name(self) -> &'static str {
        self.0
    }

    pub fn language(self) -> Language {
        self.1
    }

    fn names() -> Vec<&'static str> {
        [&VERSIONED.map(Self::name)[..], &Language::ALL.map(Language::as_str)].concat()
    }
}

impl utoipa::PartialSchema for Runtime {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new().schema_type(Type::String).enum_values(Some(Self::names())).into()
    }
}

impl utoipa::ToSchema for Runtime {}

impl FromStr for Runtime {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let versioned = VERSIONED.into_iter().find(|runtime| runtime.0.eq_ignore_ascii_case(text));
        versioned.or_else(|| text.parse().ok().map(|language: Language| Self(language.as_str(), language))).ok_or_else(
            || {
                let known = Self::names().join(", ");
                Error::invalid(format!("unsupported runtime {}: use one of {known}", quoted(text)))
            },
        )
    }
}
