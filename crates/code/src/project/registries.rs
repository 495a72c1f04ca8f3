//! The variables that a project's registry settings name, such as `${NPM_TOKEN}` in `.npmrc`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fission_console_model::Language;
use fission_console_model::error::Result;
use regex::Regex;

use super::{python, read};
use crate::bundle::Bundle;

/// npm and Yarn allow more after the name, as in `${NAME?}` and `${NAME:-default}`.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)[}?:-]").expect("it is fixed"));
static RUBY_REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"ENV(?:\[|\.fetch[( ])["']([A-Za-z_][A-Za-z0-9_]*)["']"#).expect("it is fixed"));

pub(super) fn variables(language: Language, files: &Bundle) -> Result<BTreeSet<String>> {
    let (settings, reference) = match language {
        Language::Nodejs => (super::names(&[".npmrc", ".yarnrc", ".yarnrc.yml"]), &REFERENCE),
        Language::Python => (python::requirement_files(files)?, &REFERENCE),
        Language::Ruby => (super::names(&["Gemfile"]), &RUBY_REFERENCE),
        Language::Go | Language::Php => return Ok(BTreeSet::new()),
    };
    let mut names = BTreeSet::new();
    for file in settings {
        let text = read(files, &file)?.unwrap_or_default();
        let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
        names.extend(lines.flat_map(|line| reference.captures_iter(line)).map(|found| found[1].to_owned()));
    }
    Ok(names)
}
