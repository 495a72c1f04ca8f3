//! What a path holds: its files, and the name, language and entrypoint that they suggest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::client::Api;
use super::client::publish::{Contents, Deployable};
use super::entrypoints::{Candidate, candidates};
use super::files::{self, Excluded};
use super::output;
use crate::code::{self, Bundle, CodePage, entrypoint};
use crate::lint::{LintReport, Linter};
use crate::model::{FunctionName, HandlerStyle, Language, Method};
use crate::service::MAX_CODE;
use crate::wire::{FunctionDetail, Status};

#[derive(clap::Args)]
pub struct ProjectArgs {
    /// A source file, a folder or a zip; or a console.toml, or its folder
    #[arg(default_value = ".")]
    pub path: PathBuf,
    /// nodejs, python, go, php or ruby [default: from the files]
    #[arg(long, short)]
    language: Option<Language>,
    /// The function to run, as module.function, or the application, as main:app [default: from the files]
    #[arg(long)]
    entrypoint: Option<String>,
    /// The code page of a zip's file names that are not UTF-8
    #[arg(long, env = "CONSOLE_ZIP_CODE_PAGE", default_value = CodePage::DEFAULT)]
    zip_code_page: CodePage,
    /// As in a project file's `Source`.
    #[arg(skip)]
    variable_files: BTreeSet<PathBuf>,
}

pub struct Project {
    pub files: Bundle,
    pub excluded: Excluded,
    pub language: Language,
    /// The text, if the project is a single source file.
    text: Option<String>,
    /// Likeliest first; never empty.
    candidates: Vec<Candidate>,
}

impl ProjectArgs {
    /// The flags for one function of a project file.
    pub fn at(
        &self,
        path: PathBuf,
        language: Option<Language>,
        entrypoint: Option<String>,
        variable_files: BTreeSet<PathBuf>,
    ) -> Self {
        Self { path, language, entrypoint, zip_code_page: self.zip_code_page, variable_files }
    }

    pub fn describes_code(&self) -> bool {
        self.language.is_some() || self.entrypoint.is_some()
    }

    /// `style` is the one that the user named.
    pub fn read(&self, style: Option<HandlerStyle>, deployed: Option<&FunctionDetail>) -> Result<Project> {
        let is_zip = self.path.is_file() && self.path.extension().is_some_and(|end| end.eq_ignore_ascii_case("zip"));
        let (mut files, excluded) =
            if is_zip { (files::read_zip(&self.path, self.zip_code_page)?, Excluded::default()) } else { self.pack()? };
        let language = match self.language {
            Some(language) => language,
            None => language_of(
                &entrypoint::with_lower_case_extensions(&Language::ALL, files.clone())?,
                deployed.and_then(|function| function.language),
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
        let deployed = deployed.filter(|function| function.language == Some(language)).map(|function| Candidate {
            entrypoint: function.settings.entrypoint.clone(),
            style: function.settings.handler_style,
        });
        let candidates = candidates(language, &files, self.entrypoint.as_deref(), style, deployed);
        Ok(Project { files, excluded, language, text, candidates })
    }

    fn pack(&self) -> Result<(Bundle, Excluded)> {
        let mut listing = files::list(&self.path)?.without_variables(&self.variable_files);
        let files = listing.pack()?;
        if files.names().is_empty() {
            listing.excluded.report(false);
            bail!("{} has no files to deploy; `fission-console init` writes a first function", self.path.display());
        }
        Ok((files, listing.excluded))
    }
}

impl Project {
    /// Puts a folder or a file at the top of the code, under its own name. Returns what is left out of it.
    pub fn add_shared(&mut self, path: &Path, variable_files: &BTreeSet<PathBuf>) -> Result<Excluded> {
        let mut listing = files::list(path)?.without_variables(variable_files);
        let mut shared = listing.pack()?;
        ensure!(!shared.names().is_empty(), "it has no files to deploy");
        if path.is_dir() {
            let name = path.file_name().context("its path must end in its name")?;
            shared = shared.with_prefix(&format!("{}/", name.display()))?;
        }
        let merged = self.files.merged(&shared)?;
        let is_whole = merged.names().len() == self.files.names().len() + shared.names().len();
        ensure!(is_whole, "the function already has a file of the same path as one of these");
        (self.files, self.text) = (merged, None);
        Ok(listing.excluded)
    }

    pub fn likeliest(&self) -> &Candidate {
        &self.candidates[0]
    }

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
        for (index, candidate) in self.candidates.iter().enumerate() {
            let own = entrypoint::sources(self.language, &self.files);
            ensure!(!own.is_empty(), "there is no .{} file to run; check --language", self.language.extensions()[0]);
            // Other languages' files are assets, and installed libraries are not the user's to fix.
            let files = match self.single_file_as(candidate) {
                Some(renamed) => renamed,
                None => self.files.filtered(|name| {
                    Language::of_file(&Language::lower_case_extension(name)).is_none() || own.contains(&name)
                })?,
            };
            let (entrypoint, style) = (Some(candidate.entrypoint.clone()), Some(candidate.style));
            let report = Linter::default().lint(files, entrypoint, style, Some(self.language), python.clone()).await?;
            if report.ok {
                self.candidates.swap(0, index);
                return Ok(report);
            }
            first.get_or_insert(report);
        }
        first.context("there is no entrypoint")
    }

    /// The code with its entrypoint, and the style that it runs in.
    pub fn into_deployable(mut self) -> (Deployable, HandlerStyle) {
        let found = self.candidates.iter().position(|candidate| self.text.is_some() || self.has(candidate));
        let Candidate { entrypoint, style } = self.candidates.swap_remove(found.unwrap_or_default());
        let source = self.text.map_or(Contents::Files(self.files), Contents::Text);
        (Deployable { language: self.language, entrypoint, source }, style)
    }

    /// The server names inline code after the entrypoint, whatever its file is called here.
    fn single_file_as(&self, candidate: &Candidate) -> Option<Bundle> {
        let text = self.text.as_deref().filter(|_| !self.has(candidate))?;
        Some(entrypoint::single_file(self.language, candidate.style, &candidate.entrypoint, text).ok()?.0)
    }

    fn has(&self, Candidate { entrypoint, style }: &Candidate) -> bool {
        entrypoint::locate(self.language, *style, entrypoint, self.files.clone()).is_ok()
    }
}

/// What the route of a function that `deploy` makes takes, unless the user says.
pub fn default_methods(style: HandlerStyle) -> Vec<String> {
    let methods = if style.is_app() { &Method::ALL[..] } else { &["GET", "POST"] };
    methods.iter().map(ToString::to_string).collect()
}

/// The failures, a line or a few each. An entrypoint that cannot be loaded only repeats its file's.
pub fn error_lines(report: &LintReport) -> String {
    let failed = || report.results.iter().filter(|result| !result.ok);
    let syntax_errors = failed().any(|result| result.line.is_some());
    let shown = failed().filter(|result| !syntax_errors || result.line.is_some());
    let lines: Vec<_> = shown.filter_map(|result| result.output.as_deref()).collect();
    let advice = if syntax_errors {
        ""
    } else {
        "\nName the function to run with --entrypoint module.function, or an application with --handler-style app and --entrypoint."
    };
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
    let is_usual =
        entrypoint::USUAL_STEMS.iter().any(|usual| stem.eq_ignore_ascii_case(usual)) || whole.ends_with("config.ru");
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
    // Projects in every language have the likes of vite.config.js at their top.
    let depth = |language| {
        let own = entrypoint::sources(language, files).into_iter().find(|file| !file.contains(".config."));
        Some(own?.matches('/').count())
    };
    if let Some(language) = deployed.filter(|language| depth(*language).is_some()) {
        return Ok(language);
    }
    let top = Language::ALL.into_iter().filter_map(depth).min();
    let top = top.context("it has no .py, .js, .ts, .go, .php or .rb file; check the path, or give --language")?;
    let nearest: BTreeSet<_> = Language::ALL.into_iter().filter(|language| depth(*language) == Some(top)).collect();
    let declared = nearest.iter().filter(|language| code::project::has_manifest(**language, files, "")).collect();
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
