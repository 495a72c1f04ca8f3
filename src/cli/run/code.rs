//! A function's code, as a deploy would find it.

use anyhow::Result;

use super::target::Target;
use crate::cli::client::publish::{Contents, Deployable};
use crate::cli::project::ProjectArgs;
use crate::cli::project_file;
use crate::code::Bundle;
use crate::code::entrypoint::{self, Entry};
use crate::model::{HandlerStyle, Language};

pub struct Code {
    pub language: Language,
    pub style: HandlerStyle,
    pub entrypoint: String,
    pub entry: Entry,
    pub files: Bundle,
}

impl Code {
    pub fn read(target: &Target, flags: &ProjectArgs) -> Result<Self> {
        let project = match target.source() {
            Some(source) => project_file::Code::read(source, flags)?.project,
            None => flags.read(target.style, None)?,
        };
        let (Deployable { language, entrypoint, source }, style) = project.into_deployable();
        style.check_language(language)?;
        let (files, entry) = match source {
            Contents::Text(text) => entrypoint::single_file(language, style, &entrypoint, &text)?,
            Contents::Files(files) => entrypoint::locate(language, style, &entrypoint, files)?,
        };
        Ok(Self { language, style, entrypoint, entry, files })
    }
}
