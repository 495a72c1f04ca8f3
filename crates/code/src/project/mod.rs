//! What a project's manifests ask for: whether it needs a build, and which of its files that build depends on.

mod interpreter;
mod nodejs;
mod php;
mod python;
mod registries;
mod ruby;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use fission_console_model::Language;
use fission_console_model::error::{Error, Result};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub(crate) use nodejs::has_build_script;

use crate::bundle::Bundle;
use crate::text;

/// Larger ones are refused. Lock files are not read here, and have no limit of their own.
const MANIFEST_LIMIT: u64 = 1 << 20;

/// The build that a project needs.
pub struct Plan {
    /// What the build script starts in.
    pub input: Bundle,
    /// The script's variables, which say what was found.
    pub steps: BTreeMap<&'static str, String>,
    /// The variables that its registry settings name.
    pub registry_variables: BTreeSet<String>,
    /// The same for every build that would give the same files from the same registry.
    pub key: String,
}

/// Which files a build reads.
enum Reads {
    /// These, and whatever the project has in its folder of dependencies.
    Only(Vec<String>),
    /// All, though only a change to these `files`, or to the names of its `modules`, needs another build.
    AllButKeyedBy {
        files: Vec<String>,
        modules: BTreeSet<String>,
    },
    All,
}

struct Needs {
    reads: Reads,
    steps: Vec<(&'static str, String)>,
    /// Ours, for the script.
    added: Vec<(&'static str, String)>,
}

/// `None` if the files run as they are. `version` is the interpreter's, and `entry` the entrypoint's file.
pub fn plan(language: Language, version: &str, files: &Bundle, entry: &str) -> Result<Option<Plan>> {
    let needs = match language {
        Language::Python => python::needs(files, version, entry)?,
        Language::Nodejs => nodejs::needs(files, version)?,
        Language::Php => php::needs(files, version)?,
        Language::Ruby => ruby::needs(files)?,
        Language::Go => Some(Needs { reads: Reads::All, steps: Vec::new(), added: Vec::new() }),
    };
    let Some(Needs { reads, steps, added }) = needs else { return Ok(None) };
    // A virtual environment from another machine is of no use to a new one.
    let files = &files.filtered(|name| !(language == Language::Python && language.is_dependency(name)))?;
    let only = |names: &[String]| {
        let is_read = |name: &str| names.iter().any(|read| read == name) || language.is_dependency(name);
        // What a link leads to is not among them.
        if names.iter().any(|name| files.is_link(name)) { Ok(files.clone()) } else { files.filtered(is_read) }
    };
    let (input, read) = match reads {
        Reads::Only(names) => only(&names).and_then(|input| Ok((input.clone(), input.digest()?)))?,
        Reads::AllButKeyedBy { files: names, modules } => {
            (files.clone(), format!("{} {modules:?}", only(&names)?.digest()?))
        }
        Reads::All => (files.clone(), files.digest()?),
    };
    let key = hex::encode(Sha256::digest(format!("{steps:?} {added:?} {read}")));
    let input = if added.is_empty() { input } else { Bundle::from_files(added)?.merged(&input)? };
    let registry_variables = registries::variables(language, files)?;
    Ok(Some(Plan { input, steps: steps.into_iter().collect(), registry_variables, key }))
}

/// The files that list a project's dependencies, with their locks for Python.
pub fn manifests(language: Language) -> &'static [&'static str] {
    match language {
        Language::Nodejs => &["package.json"],
        Language::Python => &python::MANIFESTS,
        Language::Go => &["go.mod"],
        Language::Php => &["composer.json"],
        Language::Ruby => &["Gemfile"],
    }
}

/// Whether the folder `prefix`, which is empty or ends in `/`, has one.
pub fn has_manifest(language: Language, files: &Bundle, prefix: &str) -> bool {
    manifests(language).iter().any(|name| files.contains(&format!("{prefix}{name}")))
}

fn read(files: &Bundle, name: &str) -> Result<Option<String>> {
    match files.size_of(name) {
        None => Ok(None),
        Some(size) if size > MANIFEST_LIMIT => Err(Error::too_large(name, MANIFEST_LIMIT)),
        Some(_) => Ok(Some(text::decode(&files.read(name)?).into_owned())),
    }
}

fn read_json(files: &Bundle, name: &str) -> Result<Option<Value>> {
    let parse = |text: String| {
        serde_json::from_str(&text).map_err(|error| Error::build_refused(format!("{name} is not valid JSON: {error}")))
    };
    read(files, name)?.map(parse).transpose()
}

fn has_files_in(files: &Bundle, folder: &str) -> bool {
    files.names().iter().any(|name| name.starts_with(folder))
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}

/// A script's variable that is set or empty.
fn flag(is_set: bool) -> String {
    if is_set { "1".into() } else { String::new() }
}
