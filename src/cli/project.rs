//! What a path holds: its files, and the name, language and entrypoint that they suggest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::client::Api;
use super::client::publish::{Contents, Deployable};
use super::files::{self, Excluded};
use super::output;
use crate::code::{Bundle, CodePage, entrypoint};
use crate::lint::{LintReport, Linter};
use crate::model::{FunctionName, Language};
use crate::service::MAX_CODE;
use crate::wire::Status;

#[derive(clap::Args)]
pub struct ProjectArgs {
    /// A source file, a folder or a zip
    #[arg(default_value = ".")]
    pub path: PathBuf,
    /// nodejs, python, go, php or ruby [default: from the files]
    #[arg(long, short)]
    language: Option<Language>,
    /// The function to run, as module.function [default: from the files]
    #[arg(long)]
    entrypoint: Option<String>,
    /// The code page of a zip's file names that are not UTF-8
    #[arg(long, env = "CONSOLE_ZIP_CODE_PAGE", default_value = CodePage::DEFAULT)]
    zip_code_page: CodePage,
}

pub struct Project {
    pub files: Bundle,
    pub excluded: Excluded,
    pub language: Language,
    /// The text, if the project is a single source file.
    text: Option<String>,
    /// Likeliest first; never empty.
    entrypoints: Vec<String>,
}

impl ProjectArgs {
    /// `deployed` is the language and the entrypoint that the function has now.
    pub fn read(&self, deployed: Option<(Language, &str)>) -> Result<Project> {
        let is_zip = self.path.is_file() && self.path.extension().is_some_and(|end| end.eq_ignore_ascii_case("zip"));
        let (mut files, excluded) =
            if is_zip { (files::read_zip(&self.path, self.zip_code_page)?, Excluded::default()) } else { self.pack()? };
        let language = match self.language {
            Some(language) => language,
            None => language_of(
                &entrypoint::with_lower_case_extensions(&Language::ALL, files.clone())?,
                deployed.map(|(language, _)| language),
            )
            .with_context(|| format!("cannot tell the language of {}", self.path.display()))?,
        };
        files = entrypoint::with_lower_case_extensions(&[language], files)?;
        if self.path.is_file() && !is_zip {
            let name = &files.names()[0];
            files = Bundle::from_files([(module_file(name, language), files.read(name)?)])?;
        }
        let text = match files.names() {
            [only] if *only == module_file(only, language) && files.size_of(only) <= Some(MAX_CODE) => {
                String::from_utf8(files.read(only)?).ok()
            }
            _ => None,
        };
        let mut entrypoints: Vec<String> = match &self.entrypoint {
            Some(given) => vec![given.clone()],
            None => {
                let kept = deployed.filter(|(was, entrypoint)| *was == language && !entrypoint.is_empty());
                kept.map(|(_, entrypoint)| entrypoint.into())
                    .into_iter()
                    .chain([entrypoint::guess(language, &files)])
                    .collect()
            }
        };
        entrypoints.dedup();
        Ok(Project { files, excluded, language, text, entrypoints })
    }

    fn pack(&self) -> Result<(Bundle, Excluded)> {
        let listing = files::list(&self.path)?;
        let files = files::pack(listing.files)?;
        if files.names().is_empty() {
            listing.excluded.report(false);
            bail!("{} has no files to deploy; `fission-console init` writes a first function", self.path.display());
        }
        Ok((files, listing.excluded))
    }
}

impl Project {
    /// The server's version of Python, if this is a Python project and the server tells.
    async fn python_version(&self, server: Option<&Api>) -> Option<String> {
        let status = server.filter(|_| self.language == Language::Python)?.get::<Status>("/status").await;
        let warn = |error: &anyhow::Error| output::warn(format!("lint allows the newest Python's syntax: {error:#}"));
        status.inspect_err(warn).ok()?.python_version
    }

    /// Also chooses the entrypoint: the first that passes, else the likeliest.
    pub async fn lint(&mut self, server: Option<&Api>) -> Result<LintReport> {
        let python = self.python_version(server).await;
        let mut first = None;
        for (index, entrypoint) in self.entrypoints.iter().enumerate() {
            let own = entrypoint::sources(self.language, &self.files);
            ensure!(!own.is_empty(), "there is no .{} file to run; check --language", self.language.extensions()[0]);
            // Other languages' files are assets, and installed libraries are not the user's to fix.
            let files = match self.single_file_as(entrypoint) {
                Some(renamed) => renamed,
                None => self.files.filtered(|name| {
                    Language::of_file(&Language::lower_case_extension(name)).is_none() || own.contains(&name)
                })?,
            };
            let report =
                Linter::default().lint(files, Some(entrypoint.clone()), Some(self.language), python.clone()).await?;
            if report.ok {
                self.entrypoints.swap(0, index);
                return Ok(report);
            }
            first.get_or_insert(report);
        }
        first.context("there is no entrypoint")
    }

    pub fn into_deployable(mut self) -> Deployable {
        let found = self.entrypoints.iter().position(|entrypoint| self.text.is_some() || self.has(entrypoint));
        let entrypoint = self.entrypoints.swap_remove(found.unwrap_or_default());
        Deployable {
            language: self.language,
            entrypoint,
            source: self.text.map_or(Contents::Files(self.files), Contents::Text),
        }
    }

    /// The server names inline code after the entrypoint, whatever its file is called here.
    fn single_file_as(&self, entrypoint: &str) -> Option<Bundle> {
        let text = self.text.as_deref().filter(|_| !self.has(entrypoint))?;
        Some(entrypoint::single_file(self.language, entrypoint, text).ok()?.0)
    }

    fn has(&self, entrypoint: &str) -> bool {
        entrypoint::locate(self.language, entrypoint, self.files.clone()).is_ok()
    }
}

/// The failures, a line or a few each. An entrypoint that cannot be loaded only repeats its file's.
pub fn error_lines(report: &LintReport) -> String {
    let failed = || report.results.iter().filter(|result| !result.ok);
    let syntax_errors = failed().any(|result| result.line.is_some());
    let shown = failed().filter(|result| !syntax_errors || result.line.is_some());
    let lines: Vec<_> = shown.filter_map(|result| result.output.as_deref()).collect();
    let advice = if syntax_errors { "" } else { "\nName the function to run with --entrypoint module.function." };
    format!("{}{advice}", lines.join("\n"))
}

/// The path that a function is named after: a folder, or a file less its extension. `main.py` stands for its folder.
pub fn naming_path(path: &Path) -> Result<PathBuf> {
    let real = |path: &Path| path.canonicalize().with_context(|| format!("cannot open {}", path.display()));
    if path.is_dir() {
        return real(path);
    }
    let whole = std::path::absolute(path)?;
    let (folder, stem) = (real(whole.parent().unwrap_or(&whole))?, whole.file_stem().unwrap_or_default());
    let is_usual = entrypoint::USUAL_STEMS.iter().any(|usual| stem.eq_ignore_ascii_case(usual));
    Ok(if is_usual { folder } else { folder.join(stem) })
}

/// `Image Resizer` gives `image-resizer`.
pub fn name_of(naming_path: &Path) -> Result<FunctionName> {
    let word = naming_path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let parts: Vec<_> = word.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).collect();
    parts.join("-").parse().ok().with_context(|| format!("{word:?} makes no function name; give one with --name"))
}

/// The language of the source files nearest the top. Among several, the deployed one, or the one with a manifest.
fn language_of(files: &Bundle, deployed: Option<Language>) -> Result<Language> {
    let depth = |language| Some(entrypoint::sources(language, files).first()?.matches('/').count());
    if let Some(language) = deployed.filter(|language| depth(*language).is_some()) {
        return Ok(language);
    }
    let top = Language::ALL.into_iter().filter_map(depth).min();
    let top = top.context("it has no .py, .js, .go, .php or .rb file; check the path, or give --language")?;
    let nearest: BTreeSet<_> = Language::ALL.into_iter().filter(|language| depth(*language) == Some(top)).collect();
    let declared = nearest.iter().filter(|language| files.contains(entrypoint::manifest(**language))).collect();
    for candidates in [nearest.iter().collect::<Vec<_>>(), declared] {
        if let [only] = candidates[..] {
            return Ok(*only);
        }
    }
    let names: Vec<_> = nearest.into_iter().map(Language::as_str).collect();
    bail!("it has {} files; choose with --language", names.join(" and "))
}

/// A single file keeps its name, for the sake of stack traces, if an entrypoint can name it.
fn module_file(name: &str, language: Language) -> String {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let plain = stem.starts_with(char::is_alphabetic) && stem.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    match Language::of_file(name) {
        Some(own) if own == language && plain => name.into(),
        Some(own) if own == language => format!("main{}", &name[stem.len()..]),
        _ => language.main_file(),
    }
}
