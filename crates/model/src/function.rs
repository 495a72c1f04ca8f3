//! A function's settings that are enums.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::Language;
use crate::error::{Error, quoted};

/// How the entrypoint is called, which its signature cannot tell.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", parse_err_ty = Error, parse_err_fn = unknown_variant::<HandlerStyle>)]
pub enum HandlerStyle {
    /// `(context)` or `(context, callback)`.
    #[default]
    Fission,
    /// `(event)` or `(event, context)`; the return value is the response.
    Event,
    /// An application, which its language's own server runs.
    App,
    /// A handler for AWS Lambda, in Python or Node.
    Lambda,
    /// A handler for Yandex Cloud Functions, likewise.
    Yandex,
}

impl HandlerStyle {
    pub fn is_app(self) -> bool {
        self == Self::App
    }

    pub fn check_language(self, language: Language) -> Result<(), Error> {
        if matches!(self, Self::Lambda | Self::Yandex) && !matches!(language, Language::Python | Language::Nodejs) {
            let message = format!("the handler_style {self} is for python and nodejs, not {language}");
            return Err(Error::invalid(message).of_field("handler_style"));
        }
        Ok(())
    }

    /// Handlers were promised one call at a time, and PHP can take no more.
    pub fn default_concurrency(self, language: Option<Language>) -> u32 {
        if self.is_app() && language != Some(Language::Php) { 256 } else { 1 }
    }
}

/// What a version is made into.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", parse_err_ty = Error, parse_err_fn = unknown_variant::<Packaging>)]
pub enum Packaging {
    /// One of Fission's Packages.
    #[default]
    Package,
    /// Also a container image, in the operator's registry.
    Image,
}

/// The format of a stored build that names none.
pub const FIRST_BUILD_FORMAT: u32 = 1;
/// A Package has no adapter, dependencies are a layer of their own, and Go is a program that speaks HTTP.
pub const BUILD_FORMAT: u32 = 2;
/// In a zip that Fission unpacks, this stands for the links: a line for each, with its path, a tab and its target.
pub const LINKS_FILE: &str = "0-console-links";

/// How the code arrived.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", parse_err_ty = Error, parse_err_fn = unknown_variant::<SourceType>)]
pub enum SourceType {
    #[default]
    Code,
    Archive,
}

fn unknown_variant<T: VariantNames>(text: &str) -> Error {
    Error::invalid(format!("{} is neither {}", quoted(text), T::VARIANTS.join(" nor ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_name_is_refused_with_the_choices() {
        assert_eq!("event".parse::<HandlerStyle>().unwrap(), HandlerStyle::Event);
        assert_eq!(
            "Event".parse::<HandlerStyle>().unwrap_err().message,
            r#""Event" is neither fission nor event nor app nor lambda nor yandex"#
        );
    }
}
