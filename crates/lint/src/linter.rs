//! Lints whole archives, with a bound on how many run and wait.

use std::num::NonZero;

use fission_console_code::{Bundle, entrypoint};
use fission_console_model::error::{Code, Detail, Error, Result};
use fission_console_model::{HandlerStyle, Language};
use tokio::sync::{Semaphore, SemaphorePermit};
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
        let _turn = self.turn().await?;

        let (mut parser, mut results) = (Parser::new(python), Vec::new());
        let sources: Vec<_> = bundle
            .names()
            .iter()
            .filter(|name| Language::of_file(name).is_some() && !is_video(&bundle, name))
            .collect();
        // Beside other code, such a file is as likely a template or a translation.
        let has_typescript =
            bundle.contains("tsconfig.json") || sources.iter().all(|name| Language::is_typescript(name));
        for file in sources.into_iter().filter(|name| has_typescript || !Language::is_typescript(name)) {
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

    /// The project with JavaScript in its own TypeScript files. One that does not compile throws when it is loaded, since
    /// it may never be; the file `entry` fails the build.
    pub async fn compile_typescript(&self, project: Bundle, entry: &str) -> Result<Bundle> {
        let _turn = self.turn().await?;
        let (mut parser, jsx_source, mut compiled) = (Parser::new(None), jsx_source(&project), Vec::new());
        let is_own =
            |file: &&String| Language::is_typescript(file) && !project.is_link(file) && !file.contains("node_modules/");
        for file in project.names().iter().filter(is_own).filter(|file| !is_video(&project, file)) {
            let text = match parser.compile(&project, file, jsx_source.as_deref()).await? {
                Ok(text) => text,
                Err(diagnostic) if file == entry => return Err(Error::build_refused(diagnostic.describe(file))),
                Err(diagnostic) => {
                    format!("// module\nthrow new Error({});\n", serde_json::json!(diagnostic.describe(file)))
                }
            };
            compiled.push((file.clone(), text));
        }
        spawn_blocking(move || Bundle::from_files(compiled)?.merged(&project)).await?
    }

    async fn turn(&self) -> Result<[SemaphorePermit<'_>; 2]> {
        let pending = self.pending.try_acquire().map_err(|_| {
            Error::new(Code::QueueFull, "too many archives are waiting to be linted").with(Detail::RetryAfter(1))
        })?;
        Ok([pending, self.running.acquire().await.map_err(Error::internal)?])
    }
}

/// `jsxImportSource` in `tsconfig.json`, which may have comments and so is no JSON.
fn jsx_source(project: &Bundle) -> Option<String> {
    let config = project.read_start("tsconfig.json", 64 << 10).ok()?;
    let config = String::from_utf8_lossy(&config);
    let line = config
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .find_map(|line| line.split_once(r#""jsxImportSource""#));
    line?.1.split('"').nth(1).map(Into::into)
}

/// An MPEG stream has TypeScript's extension, and packets that each begin with `G`.
fn is_video(bundle: &Bundle, file: &str) -> bool {
    file.ends_with(".ts")
        && bundle.read_start(file, 188).is_ok_and(|packet| packet.starts_with(b"G") && packet.contains(&0))
}

fn has_file_of(bundle: &Bundle, language: Language) -> bool {
    bundle.names().iter().any(|name| Language::of_file(name) == Some(language))
}
