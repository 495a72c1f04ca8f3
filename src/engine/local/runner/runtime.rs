//! One language on this machine, for `run`, which has no server.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::libraries::{Kit, Libraries};
use super::{Programs, toolchain};
use crate::model::Language;
use crate::supervisor::programs;

pub struct Runtime {
    pub version: String,
    /// What serves calls; for Go, what compiles.
    pub program: PathBuf,
    /// The provided ones, if `setup` has installed them.
    pub libraries: Option<PathBuf>,
}

impl Runtime {
    /// `own` is the project's interpreter, which is used unless a flag names another. Blocks for a moment.
    pub fn find(programs: &Programs, language: Language, own: Option<&Path>) -> Result<Self> {
        let (named, flag) = programs.program(language);
        let is_default = named == Path::new(programs::toolchain(language));
        let program = own.filter(|_| is_default).unwrap_or(named);
        let found = toolchain::find(language, program).map_err(|cause| {
            anyhow!("{cause}\nInstall {}, or name the program with {flag}.", toolchain::to_install(language))
        })?;
        let libraries = Libraries::new(programs).installed(Kit::Libraries, language, &found);
        // A virtual environment's Python is a link, and knows its environment only by that path.
        let keeps_path = language == Language::Python && program.components().count() > 1;
        Ok(Self {
            program: if keeps_path { std::path::absolute(program)? } else { found.php_cgi.unwrap_or(found.program) },
            version: found.version,
            libraries: libraries.filter(|_| language != Language::Go),
        })
    }
}
