//! Checking an archive's syntax and entrypoint without running any of it.
//!
//! A few kilobytes of nested brackets overflow a parser's stack, which no process survives. So the parsers
//! ([`syntax`]) only ever run in a [`child`] copy of this program.

mod child;
mod syntax;

use std::num::NonZero;

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

pub use child::child_main;

use crate::code::Bundle;
use crate::code::entrypoint::{self, Entry};
use crate::error::{Code, Detail, Error, Result};
use crate::model::Language;
use child::Parser;
use syntax::Fault;

const MOST_RUNNING: usize = 4;
const MOST_ADMITTED: usize = 64;
/// How many of a file's other names are offered in place of one that it lacks.
const MOST_OFFERED: usize = 20;
/// In Node these also mean the default export, as they do in `runtimes/nodejs/modules.cjs`.
const USUAL_EXPORTS: [&str; 3] = ["main", "handler", "handle"];

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct LintReport {
    /// False when any result is.
    pub ok: bool,
    pub results: Vec<LintResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct LintResult {
    /// A source file's path, the entrypoint, or a pattern for the files of a language that has none.
    pub file: String,
    pub ok: bool,
    /// What is wrong. The entrypoint's result has it in any case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// Of a syntax error, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

impl LintResult {
    fn of_file(file: &str, fault: Option<Fault>) -> Self {
        let output = fault.as_ref().map(|fault| fault.describe(file));
        Self { file: file.into(), ok: fault.is_none(), output, line: fault.and_then(|fault| fault.line) }
    }

    fn explained(file: String, verdict: Verdict) -> Self {
        Self { file, ok: verdict.is_ok(), output: Some(verdict.unwrap_or_else(|why| why)), line: None }
    }
}

/// A sentence either way.
type Verdict = Result<String, String>;

/// Lints a few archives at once, and queues a few more.
#[derive(Debug)]
pub struct Linter {
    admitted: Semaphore,
    running: Semaphore,
}

impl Linter {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self { admitted: Semaphore::new(MOST_ADMITTED), running: Semaphore::new(cores.clamp(2, MOST_RUNNING)) }
    }

    /// `python` is the version whose syntax is allowed; with none, the newest.
    pub async fn lint(
        &self,
        bundle: Bundle,
        entrypoint: Option<String>,
        language: Option<Language>,
        python: Option<String>,
    ) -> Result<LintReport> {
        let bundle = spawn_blocking(|| entrypoint::with_lower_case_endings(&Language::ALL, bundle)).await??;
        let present = Language::ALL.into_iter().filter(|language| has_file_of(&bundle, *language)).collect::<Vec<_>>();
        if present.is_empty() {
            let extensions = Language::ALL.map(|language| language.extensions().join(", .")).join(", .");
            return Err(Error::new(Code::InvalidArchive, format!("the archive has no supported file (.{extensions})")));
        }
        let _admitted = self.admitted.try_acquire().map_err(|_| {
            Error::new(Code::QueueFull, "too many archives are waiting to be linted").with(Detail::RetryAfter(1))
        })?;
        let _running = self.running.acquire().await.map_err(Error::internal)?;

        let (mut parser, mut results) = (Parser::new(python), Vec::new());
        for file in bundle.names().iter().filter(|name| Language::of_file(name).is_some()) {
            let answer = parser.ask(&bundle, file, "").await?;
            results.push(LintResult::of_file(file, answer.err()));
        }
        if let Some(entrypoint) = entrypoint.filter(|text| !text.trim().is_empty()) {
            let languages = language.map_or_else(|| present.clone(), |language| vec![language]);
            let verdict = judge_entrypoint(&mut parser, &bundle, &entrypoint, &languages).await?;
            results.push(LintResult::explained(entrypoint, verdict));
        }
        if let Some(language) = language.filter(|language| !present.contains(language)) {
            let pattern = format!("*.{}", language.extensions()[0]);
            let verdict = Err(format!("the language is {language}, but the archive has no {pattern} file"));
            results.push(LintResult::explained(pattern, verdict));
        }
        Ok(LintReport { ok: results.iter().all(|result| result.ok), results })
    }
}

/// The entry, if it is a Node export that its file lacks, beside a default export that the name does not stand for.
pub async fn missing_beside_default(bundle: Bundle, entrypoint: &str) -> Result<Option<Entry>> {
    let Ok((root, entry)) = entrypoint::locate(Language::Nodejs, entrypoint, bundle) else { return Ok(None) };
    let Entry { file, symbol, named_export } = &entry;
    if !named_export || symbol.is_empty() || USUAL_EXPORTS.contains(&symbol.as_str()) {
        return Ok(None);
    }
    let own_name = format!(r"function[\s*]+{0}\s*\(|(const|let|var)\s+{0}\s*=", regex::escape(symbol));
    let may_be_own_name = regex::bytes::Regex::new(&own_name).map_err(Error::internal)?.is_match(&root.read(file)?);
    let mut parser = Parser::new(None);
    let is_missing = !may_be_own_name
        && matches!(parser.ask(&root, file, symbol).await?, Ok(false))
        && matches!(parser.ask(&root, file, "").await?, Ok(true));
    Ok(is_missing.then_some(entry))
}

fn has_file_of(bundle: &Bundle, language: Language) -> bool {
    bundle.names().iter().any(|name| Language::of_file(name) == Some(language))
}

/// Passes if it would run in any of the languages. Otherwise the one that came closest explains.
async fn judge_entrypoint(parser: &mut Parser, bundle: &Bundle, text: &str, languages: &[Language]) -> Result<Verdict> {
    let (mut undefined, mut unlocated) = (None, Vec::new());
    for &language in languages {
        let (bundle, owned) = (bundle.clone(), text.to_owned());
        match spawn_blocking(move || entrypoint::locate(language, &owned, bundle)).await? {
            Ok((root, entry)) => match judge_entry(parser, &root, language, entry, entrypoint::is_word(text)).await? {
                Ok(found) => return Ok(Ok(found)),
                Err(why) => undefined = undefined.or(Some(why)),
            },
            Err(error) if error.code == Code::InvalidInput => unlocated.push(error.message),
            Err(error) => return Err(error),
        }
    }
    unlocated.dedup();
    Ok(Err(undefined.unwrap_or_else(|| unlocated.join("\n"))))
}

async fn judge_entry(
    parser: &mut Parser,
    root: &Bundle,
    language: Language,
    entry: Entry,
    is_word: bool,
) -> Result<Verdict> {
    let is_node = language == Language::Nodejs;
    let subject = |symbol: &str| match (language, symbol) {
        (Language::Php, "") => "a script".to_owned(),
        (_, "") => "a default export that is a function".to_owned(),
        (_, symbol) => format!("the function {symbol}"),
    };
    let in_package =
        |name: &&String| language == Language::Go && entrypoint::in_go_package(name) && **name != entry.file;
    let mut unloadable = None;
    for file in [&entry.file].into_iter().chain(root.names().iter().filter(in_package)) {
        match parser.ask(root, file, &entry.symbol).await? {
            Ok(true) => return Ok(Ok(format!("{file} defines {}", subject(&entry.symbol)))),
            Ok(false) => {}
            Err(fault) => unloadable = Some(format!("the entrypoint cannot be loaded: {}", fault.describe(file))),
        }
    }
    if let Some(why) = unloadable {
        return Ok(Err(why));
    }

    let Entry { file, symbol, .. } = &entry;
    let others = defined_names(parser, root, language, file).await?;
    let is_misspelt = others.iter().any(|name| name.eq_ignore_ascii_case(symbol));
    let may_be_default = others.is_empty() || (USUAL_EXPORTS.contains(&symbol.as_str()) && !is_misspelt);
    if is_node && is_word && may_be_default && matches!(parser.ask(root, file, "").await?, Ok(true)) {
        return Ok(Ok(format!("{file} defines {}", subject(""))));
    }
    let verb = if is_node { "export" } else { "define" };
    let offer = if others.is_empty() { String::new() } else { format!("; it {verb}s {}", others.join(", ")) };
    Ok(Err(format!("{file} does not {} {}{offer}", if symbol.is_empty() { "define" } else { verb }, subject(symbol))))
}

/// The names in a file that an entrypoint could give: found in its text, and confirmed by the parser.
async fn defined_names(parser: &mut Parser, root: &Bundle, language: Language, file: &str) -> Result<Vec<String>> {
    let (bundle, owned) = (root.clone(), file.to_owned());
    let mut defined = Vec::new();
    for name in spawn_blocking(move || entrypoint::declared_names(language, &bundle, &owned, MOST_OFFERED)).await? {
        if name != "default" && matches!(parser.ask(root, file, &name).await?, Ok(true)) {
            defined.push(name);
        }
    }
    Ok(defined)
}
