//! Applications: what their entrypoints mean, and finding one in code that names none.
//!
//! | language | entrypoint | `file`, `symbol` |
//! |---|---|---|
//! | Python | `main.app`, `site.wsgi:application`, `main:create_app()` | the module's file, and `app` or `create_app()` |
//! | Node | `server.js`, `server.js:app` | the file, and nothing or the export |
//! | Go | `Handler` | as for a handler |
//! | Ruby | `config.ru`, `app.rb:Shop::App` | the file, and nothing or the constant |
//! | PHP | `public/index.php` | the file, and nothing |
//!
//! As in `search`, all is judged from the text. What wraps an application may be its authentication, so the outermost
//! is the one that is found.

mod go;
mod nodejs;
mod php;
mod python;
mod ruby;
#[cfg(test)]
mod tests;

use fission_console_model::Language;
use fission_console_model::error::Result;

use super::entry::Entry;
use super::parse::is_default_entrypoint;
use super::search::{self, read_text};
use crate::bundle::Bundle;

/// A regular expression that is compiled at its first use. `^` and `$` are a line's ends.
macro_rules! pattern {
    ($($part:literal),+ $(,)?) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| $crate::entrypoint::application::compile(concat!($($part),+)));
        &*PATTERN
    }};
}
use pattern;

/// Unicode's classes take milliseconds to compile, and a deploy would wait for that.
fn compile(source: &str) -> regex::Regex {
    let ascii = source.replace(r"\w", "[[:word:]$]").replace(r"\s", "[[:space:]]").replace(r"\b", r"(?-u:\b)");
    regex::Regex::new(&format!("(?Rm){ascii}")).expect("the patterns are fixed")
}

/// Bounds the search in a huge project. Those nearest the top are read.
const MAX_FILES: usize = 500;

/// What differs between languages. No method fails: code that cannot be read holds nothing.
trait Rules {
    /// Finds the entrypoint, and returns the bundle as it will run.
    fn locate(&self, entrypoint: &str, bundle: Bundle) -> Result<(Bundle, Entry)>;

    /// The name that inline code gets.
    fn inline_file(&self, entrypoint: &str) -> Result<String>;

    /// Whether what `locate` found is plainly an application, and no handler.
    fn is_plain(&self, root: &Bundle, entry: &Entry) -> bool;

    /// The entrypoint of a plain application.
    fn find(&self, project: &Project) -> Option<String>;

    /// Whether the code has a handler that a deploy would find.
    fn has_handler(&self, project: &Project) -> bool;

    /// The likeliest entrypoint, for code that is said to be an application and is not plainly one.
    fn guess(&self, project: &Project, earlier: &str) -> String;
}

fn rules(language: Language) -> &'static dyn Rules {
    match language {
        Language::Python => &python::Python,
        Language::Nodejs => &nodejs::Nodejs,
        Language::Go => &go::Go,
        Language::Php => &php::Php,
        Language::Ruby => &ruby::Ruby,
    }
}

pub(super) fn locate(language: Language, entrypoint: &str, bundle: Bundle) -> Result<(Bundle, Entry)> {
    rules(language).locate(entrypoint.trim(), bundle)
}

pub(super) fn inline_file(language: Language, entrypoint: &str) -> Result<String> {
    rules(language).inline_file(entrypoint.trim())
}

/// Whether the entrypoint names what is plainly an application.
pub fn names_application(language: Language, entrypoint: &str, bundle: &Bundle) -> bool {
    let Ok((root, entry)) = locate(language, entrypoint, bundle.clone()) else { return false };
    // An entrypoint that names only a file means that file's handler, if it has one.
    let means_handler = |(root, handler): (Bundle, Entry)| {
        handler.symbol != entry.symbol
            && !entry.symbol.ends_with("()")
            && search::declares(language, &root, &handler.file, &handler.symbol)
    };
    rules(language).is_plain(&root, &entry)
        && !super::locate_handler(language, entrypoint, bundle.clone()).is_ok_and(means_handler)
}

/// The entrypoint of a plain application, even beside a handler.
pub fn plain_application(language: Language, bundle: &Bundle) -> Option<String> {
    rules(language).find(&Project::of(language, bundle))
}

/// For code that names no style: its entrypoint as an application, or `None` if it is a handler. A default
/// `entrypoint` counts as none.
pub fn find_application(language: Language, entrypoint: &str, bundle: &Bundle) -> Option<String> {
    if !is_default_entrypoint(language, entrypoint) {
        return names_application(language, entrypoint, bundle).then(|| entrypoint.into());
    }
    plain_application(language, bundle).filter(|_| !has_handler(language, bundle))
}

/// Whether the code has a handler under one of the usual names.
pub fn has_handler(language: Language, bundle: &Bundle) -> bool {
    rules(language).has_handler(&Project::of(language, bundle))
}

/// The entrypoint of code that is said to be an application. `earlier` is a default, or was meant for a handler.
pub fn guess_application(language: Language, earlier: &str, bundle: &Bundle) -> String {
    if !is_default_entrypoint(language, earlier) && names_application(language, earlier, bundle) {
        return earlier.into();
    }
    let (rules, project) = (rules(language), Project::of(language, bundle));
    // A Go handler is an application as it is.
    rules.find(&project).filter(|_| language != Language::Go).unwrap_or_else(|| rules.guess(&project, earlier))
}

/// The entrypoint of code that is said to be a handler. `earlier` was meant for an application.
pub fn guess_handler(language: Language, earlier: &str, bundle: &Bundle) -> String {
    // A Go handler and a PHP script serve in both styles.
    let serves = |(root, entry): (Bundle, Entry)| match language {
        Language::Go => search::declares(language, &root, &entry.file, &entry.symbol),
        Language::Php => !search::declares(language, &root, &entry.file, "handler"),
        _ => false,
    };
    let located = super::locate_handler(language, earlier, bundle.clone());
    if located.is_ok_and(serves) { earlier.into() } else { search::guess(language, bundle) }
}

/// A bundle's files, by their paths below the folders that only wrap them.
struct Project<'a> {
    bundle: &'a Bundle,
    prefix: &'a str,
    /// Its own source, less tests, nearest the top first.
    sources: Vec<&'a str>,
}

impl<'a> Project<'a> {
    fn of(language: Language, bundle: &'a Bundle) -> Self {
        let is_wrapper = |prefix: &&str| match language {
            Language::Python => !python::is_package(bundle, prefix),
            Language::Php => !prefix.ends_with("public/"),
            _ => true,
        };
        let prefix = bundle.root_prefixes().take_while(is_wrapper).last().unwrap_or_default();
        let sources = search::sources(language, bundle).into_iter().map(|name| &name[prefix.len()..]);
        Self { bundle, prefix, sources: sources.filter(|name| !is_test(name)).take(MAX_FILES).collect() }
    }

    fn has(&self, file: &str) -> bool {
        self.bundle.contains(&format!("{}{file}", self.prefix))
    }

    /// Empty if there is no such file.
    fn text(&self, file: &str) -> String {
        read_text(self.bundle, &format!("{}{file}", self.prefix)).unwrap_or_default()
    }

    /// Its sources: those with one of these stems first, and then nearest the top.
    fn likeliest_first(&self, stems: &[&str]) -> Vec<&'a str> {
        let mut files = self.sources.clone();
        files.sort_by_key(|file| {
            let rank = stems.iter().position(|usual| *usual == stem(file));
            (rank.is_none(), file.matches('/').count(), rank)
        });
        files
    }
}

fn stem(file: &str) -> &str {
    file.rsplit(['.', '/']).nth(1).unwrap_or_default()
}

/// The statements at the top of a file, each with the lines that are indented below it.
fn statements(text: &str) -> impl Iterator<Item = &str> {
    pattern!(r"^\w.*(?:\r?\n(?:[ \t)\]}#].*)?)*").find_iter(text).map(|found| found.as_str())
}

/// Whether code uses this name: not in a string or a comment, as an attribute, or as an argument's keyword.
fn uses(code: &str, name: &str) -> bool {
    pattern!(r#""[^"\n]*"|'[^'\n]*'|(?:#|//).*|\.?\w+=?"#).find_iter(code).any(|word| word.as_str() == name)
}

fn has_usual_stem(file: &str) -> bool {
    search::USUAL_STEMS.iter().any(|usual| usual.eq_ignore_ascii_case(stem(file)))
}

fn is_test(file: &str) -> bool {
    let name = file.rsplit('/').next().unwrap_or(file);
    file.split('/').any(|folder| matches!(folder, "test" | "tests" | "__tests__" | "spec"))
        || name.starts_with("test_")
        || ["_test.", ".test.", ".spec.", "conftest."].iter().any(|part| name.contains(part))
}
