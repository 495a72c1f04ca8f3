//! From an entrypoint to a file and a function. Lint and deploy both use this, so they agree.
//!
//! | form | means |
//! |---|---|
//! | `main.handler`, `app.main.handler`, `app/main.handler`, `main.php::handler` | that function of that file |
//! | `main.py`, `app/main` | that file's usual function: Node's default export, PHP's whole script |
//! | `handler` | a file of that name, or that function in the file that is usual or declares it |
//!
//! An application's entrypoint has forms of its own, in `application`.

mod application;
mod entry;
mod extensions;
mod parse;
mod search;

pub use application::{
    find_application, guess_application, guess_handler, has_handler, names_application, plain_application,
};
pub use entry::Entry;
pub use extensions::with_lower_case_extensions;
pub use parse::{check_entrypoint, default_entrypoint, is_default_entrypoint, is_word};
pub use search::{LAMBDA_HANDLER, USUAL_STEMS, declared_names, guess, in_go_package, sources};

use fission_console_model::error::{Error, Result, quoted};
use fission_console_model::{HandlerStyle, Language};

use crate::bundle::Bundle;
use crate::project;
use parse::ParsedEntrypoint;

/// How the path of every file that we put beside a user's starts. It sorts before theirs because
/// Go and Fission's Ruby server load files in that order, and ours must set the environment first.
pub const RESERVED_PREFIX: &str = "0-console";

/// How many files an error lists.
const MAX_LISTED: usize = 10;

/// Inline code as a bundle of one file, named so that [`locate`] finds it again.
pub fn single_file(language: Language, style: HandlerStyle, entrypoint: &str, code: &str) -> Result<(Bundle, Entry)> {
    locate(language, style, entrypoint, Bundle::from_files([(inline_file(language, style, entrypoint)?, code)])?)
}

/// The name that inline code gets.
pub fn inline_file(language: Language, style: HandlerStyle, entrypoint: &str) -> Result<String> {
    if style.is_app() { application::inline_file(language, entrypoint) } else { handler_file(language, entrypoint) }
}

fn handler_file(language: Language, entrypoint: &str) -> Result<String> {
    Ok(match ParsedEntrypoint::parse(language, entrypoint)? {
        ParsedEntrypoint::Files(mut files) if language != Language::Go => files.swap_remove(0).file,
        _ => language.main_file(),
    })
}

/// Finds the entrypoint in new code, and returns the bundle as it will run. It is idempotent.
pub fn locate(language: Language, style: HandlerStyle, entrypoint: &str, bundle: Bundle) -> Result<(Bundle, Entry)> {
    let (root, entry) = locate_stored(language, style, entrypoint, with_lower_case_extensions(&[language], bundle)?)?;
    if let Some(name) = root.names().iter().find(|name| name.starts_with(RESERVED_PREFIX)) {
        let reason = format!("paths that start with {RESERVED_PREFIX} are reserved for the platform's files");
        return Err(Error::invalid(format!("rename the file {}: {reason}", quoted(name))));
    }
    Ok((root, Entry { named_export: language == Language::Nodejs && !is_word(entrypoint), ..entry }))
}

/// Finds the entrypoint in a version's files, whose names were accepted when it was made. The version itself
/// keeps `named_export`.
pub fn locate_stored(
    language: Language,
    style: HandlerStyle,
    entrypoint: &str,
    bundle: Bundle,
) -> Result<(Bundle, Entry)> {
    if style.is_app() {
        application::locate(language, entrypoint, bundle)
    } else {
        locate_handler(language, entrypoint, bundle)
    }
}

fn locate_handler(language: Language, entrypoint: &str, bundle: Bundle) -> Result<(Bundle, Entry)> {
    let (root, entry) = locate_parsed(language, entrypoint, &ParsedEntrypoint::parse(language, entrypoint)?, bundle)?;
    parse::check_symbol(language, entrypoint, &entry.symbol)?;
    Ok((root, entry))
}

fn locate_parsed(
    language: Language,
    entrypoint: &str,
    parsed: &ParsedEntrypoint,
    bundle: Bundle,
) -> Result<(Bundle, Entry)> {
    let innermost = || bundle.without_prefix(bundle.root_prefixes().last().unwrap_or_default());
    let found = match parsed {
        ParsedEntrypoint::Word(word) => {
            let root = innermost()?;
            search::word_entry(language, &root, word).map(|entry| (root, entry))
        }
        // Go's files all share one package, so the module part says nothing.
        ParsedEntrypoint::Files(files) if language == Language::Go => {
            let root = innermost()?;
            search::go_entry(&root, &files[0].symbol).map(|entry| (root, entry))
        }
        ParsedEntrypoint::Files(files) => match find(language, &bundle, files) {
            Some((prefix, entry)) => {
                Some(with_manifests_on_top(language, bundle.without_prefix(prefix)?, entry, files)?)
            }
            None => {
                let root = innermost()?;
                is_built(language, &root, "").then(|| (root, files[0].clone()))
            }
        },
    };
    found.ok_or_else(|| missing(language, entrypoint, parsed, &bundle))
}

/// Whether the project in the folder `prefix` has a build that may make the entrypoint's file.
fn is_built(language: Language, bundle: &Bundle, prefix: &str) -> bool {
    language == Language::Nodejs && project::has_build_script(bundle, prefix)
}

/// The entry among the files that a build left, which may have made it under another of its names.
pub fn locate_built(language: Language, entrypoint: &str, entry: &Entry, built: &Bundle) -> Result<Entry> {
    if built.contains(&entry.file) {
        return Ok(entry.clone());
    }
    let files = match ParsedEntrypoint::parse(language, entrypoint) {
        Ok(ParsedEntrypoint::Files(files)) => files,
        _ => Vec::new(),
    };
    let found = files.into_iter().find(|found| built.contains(&found.file));
    let lacking = || Error::build_refused(format!("it left no {}, which the entrypoint names", quoted(&entry.file)));
    Ok(Entry { named_export: entry.named_export, ..found.ok_or_else(lacking)? })
}

/// The first of `files` that exists, and the root folders that must go for it to be at that path.
fn find<'a>(language: Language, bundle: &'a Bundle, files: &[Entry]) -> Option<(&'a str, Entry)> {
    let as_written = files.iter().find_map(|entry| {
        let mut prefixes = [""].into_iter().chain(bundle.root_prefixes());
        Some((prefixes.find(|prefix| bundle.contains(&format!("{prefix}{}", entry.file)))?, entry.clone()))
    });
    // The entrypoint may still name the project's own folder, after that was stripped.
    let is_project = language != Language::Python && project::has_manifest(language, bundle, "");
    let in_any_case = || {
        files.iter().find_map(|entry| {
            [""].into_iter().chain(bundle.root_prefixes()).find_map(|prefix| {
                let file = search::in_any_case(bundle, &format!("{prefix}{}", entry.file))?.strip_prefix(prefix)?;
                Some((prefix, Entry::new(file, &entry.symbol)))
            })
        })
    };
    let found = as_written.or_else(|| {
        files.iter().filter(|_| is_project).find_map(|entry| {
            let file = entry.file.split_once('/').map(|(_, file)| file).filter(|file| bundle.contains(file))?;
            Some(("", Entry::new(file, &entry.symbol)))
        })
    });
    found.or_else(in_any_case)
}

/// Dependencies are installed from the top, so a manifest may not stay hidden in a folder that the entrypoint names.
fn with_manifests_on_top(language: Language, bundle: Bundle, entry: Entry, files: &[Entry]) -> Result<(Bundle, Entry)> {
    let Some(prefix) = bundle.root_prefixes().next().filter(|prefix| project::has_manifest(language, &bundle, prefix))
    else {
        return Ok((bundle, entry));
    };
    if language == Language::Python {
        // The folder is a package that the code imports by name: it stays, and the manifests are copied out.
        let is_manifest = |name: &str| project::manifests(language).contains(&&name[prefix.len()..]);
        let copy = bundle.filtered(is_manifest)?.without_prefix(prefix)?;
        return Ok((bundle.merged(&copy)?, entry));
    }
    let stripped = bundle.without_prefix(prefix)?;
    Ok(match find(language, &stripped, files).map(|(_, moved)| moved) {
        Some(moved) if entry.file.strip_prefix(prefix) == Some(&moved.file) => (stripped, moved),
        _ => (bundle, entry),
    })
}

fn missing(language: Language, entrypoint: &str, parsed: &ParsedEntrypoint, bundle: &Bundle) -> Error {
    let reason = match parsed {
        _ if language == Language::Go => "needs a .go file at the top of the archive".into(),
        ParsedEntrypoint::Files(files) => {
            format!("names the file {}, which is not in the archive", quoted(&files[0].file))
        }
        ParsedEntrypoint::Word(_) => "does not say which file to run: write it as module.function".into(),
    };
    let sources = search::sources(language, bundle);
    let listed = sources.iter().take(MAX_LISTED).map(|name| quoted(name)).collect::<Vec<_>>().join(", ");
    let candidates = match sources.len() {
        0 => format!("the archive has no {language} file"),
        1..=MAX_LISTED => format!("its {language} files are {listed}"),
        count => format!("its {language} files are {listed} and {} more", count - MAX_LISTED),
    };
    Error::invalid(format!("the entrypoint {} {reason}; {candidates}", quoted(entrypoint))).of_field("entrypoint")
}

#[cfg(test)]
mod tests;
