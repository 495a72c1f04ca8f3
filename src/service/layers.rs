//! How a built project divides into its source, what the build generated, and its dependencies; and how they join again.
//! All of it blocks.

use std::sync::LazyLock;

use regex::Regex;

use crate::code::Bundle;
use crate::error::{Error, Result, quoted};
use crate::model::{Language, Secrets};
use crate::supervisor::programs::GO_PROGRAM;

/// Among the generated files: the paths that the build deleted, one on each line.
const REMOVED: &str = "0-console-removed";
/// Bytes. A shorter value, such as a user's name, may be in any package by chance.
const MIN_SOUGHT_SECRET: usize = 8;

/// Each is `None` if it has no file.
pub struct Parts {
    pub generated: Option<Bundle>,
    pub dependencies: Option<Bundle>,
    /// The interpreter's version, where the files show it.
    pub interpreter: Option<String>,
}

/// Divides the `result` of a build that started with `input`.
pub fn split(language: Language, input: &Bundle, result: &Bundle) -> Result<Parts> {
    if language == Language::Go {
        return Ok(parts(result.filtered(|name| name == GO_PROGRAM)?, None));
    }
    let mut generated = result.filtered(|name| !language.is_dependency(name))?.changed_from(input)?;
    let removed = input.names().iter().filter(|name| !result.contains(name) && !language.is_dependency(name));
    let removed: String = removed.map(|name| format!("{name}\n")).collect();
    if !removed.is_empty() {
        generated = Bundle::from_files([(REMOVED, removed)])?.merged(&generated)?;
    }
    Ok(parts(generated, Some(result.filtered(|name| language.is_dependency(name))?)))
}

/// Refuses a build that left one of its secrets in a file, from which a Package or an image would give it away.
pub fn check_for_secrets(Parts { generated, dependencies, .. }: &Parts, secrets: &Secrets) -> Result<()> {
    for (name, value) in secrets.as_map().iter().filter(|(_, value)| value.trim().len() >= MIN_SOUGHT_SECRET) {
        for files in generated.iter().chain(dependencies) {
            if let Some(file) = files.file_containing(value.trim())? {
                let file = quoted(&secrets.hide(file));
                return Err(Error::build_refused(format!(
                    "it wrote the secret {name} into {file}, and what is deployed may hold no secret"
                )));
            }
        }
    }
    Ok(())
}

/// Divides what format 1 installed, where Python's packages lay beside the code. `abi` is that of today's interpreter.
pub fn repack(language: Language, installed: &Bundle, abi: &str) -> Result<Parts> {
    // Of Python's files only native ones count, so that other packages stay at their versions.
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\.cpython-([0-9])([0-9]+)-|^vendor/bundle/ruby/([0-9]+)\.([0-9]+)\.").expect("it is fixed")
    });
    let found = installed.names().iter().find_map(|name| Some(VERSION.captures(name)?.extract::<2>().1.join(".")));
    let interpreter = found.filter(|_| matches!(language, Language::Python | Language::Ruby));
    let installed = match language {
        Language::Python => {
            let is_program = |name: &str| name.starts_with("bin/");
            let packages = installed.filtered(|name| !is_program(name))?;
            let packages = packages.with_prefix(&format!(".venv/lib/python{abi}/site-packages/"))?;
            packages.merged(&installed.filtered(is_program)?.with_prefix(".venv/")?)?
        }
        _ => installed.clone(),
    };
    let dependencies = installed.filtered(|name| language.is_dependency(name))?;
    Ok(Parts { interpreter, ..parts(installed.filtered(|name| !language.is_dependency(name))?, Some(dependencies)) })
}

fn parts(generated: Bundle, dependencies: Option<Bundle>) -> Parts {
    let has_files = |files: &Bundle| !files.names().is_empty();
    Parts {
        generated: Some(generated).filter(has_files),
        dependencies: dependencies.filter(has_files),
        interpreter: None,
    }
}

/// Whether they run on one version of the interpreter alone.
pub fn need_their_interpreter(language: Language, Parts { generated, dependencies, .. }: &Parts) -> bool {
    match language {
        Language::Python | Language::Ruby => dependencies.is_some(),
        Language::Nodejs => {
            generated.iter().chain(dependencies).flat_map(Bundle::names).any(|name| name.ends_with(".node"))
        }
        Language::Go | Language::Php => false,
    }
}

/// The project as its build left it, but for a layer of dependencies, whose place is left free.
pub fn code(language: Language, source: &Bundle, generated: Option<&Bundle>, has_layer: bool) -> Result<Bundle> {
    let removed = generated.filter(|files| files.contains(REMOVED)).map(|files| files.read(REMOVED)).transpose()?;
    let removed = String::from_utf8_lossy(removed.as_deref().unwrap_or_default()).into_owned();
    let removed: foldhash::HashSet<_> = removed.lines().chain([REMOVED]).collect();
    let folder = language.dependency_folder().filter(|_| has_layer).map(|folder| format!("{folder}/"));
    let is_in_the_way = |name: &str| {
        folder.as_ref().is_some_and(|folder| language.is_dependency(name) || folder.starts_with(&format!("{name}/")))
    };
    let all = generated.map_or_else(|| Ok(source.clone()), |generated| generated.merged(source))?;
    all.filtered(|name| !removed.contains(name) && !is_in_the_way(name))
}

/// Where Fission's own server looks for dependencies: for Python, beside the code.
pub fn for_stock_server(dependencies: &Bundle) -> Result<Bundle> {
    const END: &str = "/site-packages/";
    let packages = dependencies
        .names()
        .iter()
        .filter(|name| name.starts_with(".venv/"))
        .find_map(|name| Some(&name[..name.find(END)? + END.len()]));
    dependencies.filtered(|name| !dependencies.is_link(name))?.without_prefix(packages.unwrap_or_default())
}
