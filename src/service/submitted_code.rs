//! A function's code, as a request gives it and once its entrypoint has been found.

use tokio::task::spawn_blocking;

use super::limits;
use crate::code::Bundle;
use crate::code::entrypoint::{self, Entry};
use crate::error::{Code, Error, Result};
use crate::images::Context;
use crate::model::{HandlerStyle, Language, Packaging, SourceType};
use crate::records::{Built, NewVersion, Version};

/// Code as a user gives it.
#[derive(Clone)]
pub enum SubmittedCode {
    Text(String),
    Files { bundle: Bundle, source_type: SourceType, filename: String },
}

/// How new code is to be packaged and called, as far as that is known before the code is read.
#[derive(Clone, PartialEq)]
pub(super) struct Calling {
    pub language: Language,
    pub entrypoint: String,
    pub style: HandlerStyle,
    pub packaging: Packaging,
    pub open: Open,
}

/// What the code itself decides.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Open {
    Nothing,
    /// No style was named, so it may be an application.
    Style,
    /// The entrypoint was meant for another style.
    Entrypoint,
}

impl Calling {
    /// An application's entrypoint is also open while it is still a handler's default.
    pub fn new(language: Language, entrypoint: String, style: HandlerStyle, packaging: Packaging, open: Open) -> Self {
        let is_unnamed = style.is_app() && entrypoint::is_default_entrypoint(language, &entrypoint);
        Self { language, entrypoint, style, packaging, open: if is_unnamed { Open::Entrypoint } else { open } }
    }

    fn settle(self, code: &SubmittedCode) -> Result<(HandlerStyle, String)> {
        let Self { language, entrypoint, style, open, .. } = self;
        let files = match code {
            _ if open == Open::Nothing => return Ok((style, entrypoint)),
            SubmittedCode::Files { bundle, .. } => entrypoint::with_lower_case_extensions(&[language], bundle.clone())?,
            SubmittedCode::Text(text) => {
                let is_named = !entrypoint::is_default_entrypoint(language, &entrypoint);
                let named = [HandlerStyle::App, HandlerStyle::Fission]
                    .into_iter()
                    .find_map(|style| entrypoint::inline_file(language, style, &entrypoint).ok().filter(|_| is_named));
                Bundle::from_files([(named.unwrap_or_else(|| language.main_file()), text)])?
            }
        };
        Ok(match open {
            Open::Style => match entrypoint::find_application(language, &entrypoint, &files) {
                Some(found) => (HandlerStyle::App, found),
                None => (style, entrypoint),
            },
            _ if style.is_app() => (style, entrypoint::guess_application(language, &entrypoint, &files)),
            _ => (style, entrypoint::guess_handler(language, &entrypoint, &files)),
        })
    }
}

/// Code whose entrypoint has been found.
#[derive(Clone)]
pub(super) struct LocatedCode {
    pub language: Language,
    pub entrypoint: String,
    /// `None` for a version that was stored without one.
    pub handler_style: Option<HandlerStyle>,
    pub packaging: Packaging,
    pub entry: Entry,
    pub files: Bundle,
    pub source_type: SourceType,
    pub filename: String,
}

impl LocatedCode {
    pub async fn new(calling: Calling, code: SubmittedCode) -> Result<Self> {
        spawn_blocking(move || {
            if let SubmittedCode::Text(text) = &code {
                limits::check_code(text)?;
            }
            let Calling { language, packaging, .. } = calling;
            let (style, entrypoint) = calling.settle(&code)?;
            style.check_language(language)?;
            let ((files, entry), source_type, filename) = match code {
                SubmittedCode::Text(text) => {
                    (entrypoint::single_file(language, style, &entrypoint, &text)?, SourceType::Code, String::new())
                }
                SubmittedCode::Files { bundle, source_type, filename } => {
                    let located = entrypoint::locate(language, style, &entrypoint, bundle.clone());
                    (located.map_err(|error| naming_application(error, language, &bundle))?, source_type, filename)
                }
            };
            Ok(Self {
                language,
                entrypoint,
                handler_style: Some(style),
                packaging,
                entry,
                files,
                source_type,
                filename,
            })
        })
        .await?
    }

    /// The code that a version was made of, given that version's files.
    pub async fn of_version(language: Language, version: &Version, bundle: Bundle) -> Result<Self> {
        let (entrypoint, source_type) = (version.entrypoint.clone(), version.source_type);
        let (filename, named_export) = (version.archive_filename.clone(), version.named_export);
        let Version { handler_style, packaging, .. } = *version;
        spawn_blocking(move || {
            let (files, entry) =
                entrypoint::locate_stored(language, handler_style.unwrap_or_default(), &entrypoint, bundle)?;
            let entry = Entry { named_export, ..entry };
            Ok(Self { language, entrypoint, handler_style, packaging, entry, files, source_type, filename })
        })
        .await?
    }

    pub fn to_version(&self, context: Context, built: Built, active: Option<u32>, message: String) -> NewVersion {
        NewVersion {
            entrypoint: self.entrypoint.clone(),
            handler_style: self.handler_style,
            named_export: self.entry.named_export,
            source_type: self.source_type,
            archive_filename: self.filename.clone(),
            message,
            packaging: self.packaging,
            context,
            built,
            active_version: active.unwrap_or_default(),
        }
    }
}

/// Adds the likely cause to the error for an entrypoint that was not found.
fn naming_application(error: Error, language: Language, files: &Bundle) -> Error {
    match entrypoint::find_application(language, "", files).filter(|_| error.code == Code::InvalidInput) {
        Some(found) => {
            let message = format!("{error}. For its application, set handler_style to app and entrypoint to {found}");
            Error { message, ..error }
        }
        None => error,
    }
}
