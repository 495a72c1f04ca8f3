//! Lints whole archives, with a bound on how many run and wait.

use std::num::NonZero;

use fission_console_code::{Bundle, entrypoint};
use fission_console_model::error::{Code, Detail, Error, Result};
use fission_console_model::{HandlerStyle, Language};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::child::Parser;
use crate::entrypoint::check_entrypoint;
use crate::report::{LintReport, LintResult};

const MAX_RUNNING: usize = 4;
/// Running or waiting.
const MAX_PENDING: usize = 64;

#[derive(Debug)]
pub struct Linter {
    pending: Semaphore,
    running: Semaphore,
}

impl Default for Linter {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self { pending: Semaphore::new(MAX_PENDING), running: Semaphore::new(cores.clamp(2, MAX_RUNNING)) }
    }
}

impl Linter {
    /// `python` is the version whose syntax is allowed; with none, the newest.
    pub async fn lint(
        &self,
        bundle: Bundle,
        entrypoint: Option<String>,
        style: Option<HandlerStyle>,
        language: Option<Language>,
        python: Option<String>,
    ) -> Result<LintReport> {
        let bundle = spawn_blocking(|| entrypoint::with_lower_case_extensions(&Language::ALL, bundle)).await??;
        let present = Language::ALL.into_iter().filter(|language| has_file_of(&bundle, *language)).collect::<Vec<_>>();
        if present.is_empty() {
            let extensions = Language::ALL.map(|language| language.extensions().join(", .")).join(", .");
            return Err(Error::new(Code::InvalidArchive, format!("the archive has no supported file (.{extensions})")));
        }
        let _pending = self.pending.try_acquire().map_err(|_| {
            Error::new(Code::QueueFull, "too many archives are waiting to be linted").with(Detail::RetryAfter(1))
        })?;
        let _running = self.running.acquire().await.map_err(Error::internal)?;

        let (mut parser, mut results) = (Parser::new(python), Vec::new());
        for file in bundle.names().iter().filter(|name| Language::of_file(name).is_some()) {
            let answer = parser.check(&bundle, file, "").await?;
            results.push(LintResult::of_file(file, answer.err()));
        }
        if let Some(entrypoint) = entrypoint.filter(|text| !text.trim().is_empty()) {
            let languages = language.map_or_else(|| present.clone(), |language| vec![language]);
            let verdict = check_entrypoint(&mut parser, &bundle, &entrypoint, style, &languages).await?;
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

fn has_file_of(bundle: &Bundle, language: Language) -> bool {
    bundle.names().iter().any(|name| Language::of_file(name) == Some(language))
}
