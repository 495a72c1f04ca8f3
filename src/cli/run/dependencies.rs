//! What this machine has for a function: its interpreter, and the dependencies that the developer has installed.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::code::Code;
use crate::cli::output;
use crate::code::project::{self, Plan};
use crate::engine::local::runner::{Programs, Runtime};
use crate::model::Language;
use crate::supervisor::libraries;

pub struct Installed {
    language: Language,
    pub runtime: Runtime,
    /// The virtual environment, `node_modules`, or the like.
    pub folder: Option<PathBuf>,
    pub uses_bundler: bool,
}

impl Installed {
    /// Warns if the project lists dependencies, and has none installed.
    pub fn find(code: &Code, project: &Path, programs: &Programs) -> Result<Self> {
        let language = code.language;
        let folder = match language {
            Language::Python => virtual_environment(project),
            // A workspace has one for all its packages.
            Language::Nodejs => project.ancestors().map(|above| above.join("node_modules")).find(|path| path.is_dir()),
            _ => language.dependency_folder().map(|name| project.join(name)).filter(|path| path.is_dir()),
        };
        let python = folder.as_ref().filter(|_| language == Language::Python).map(|folder| folder.join("bin/python"));
        let runtime = Runtime::find(programs, language, python.as_deref())?;
        let plan = project::plan(language, &runtime.version, &code.files, &code.entry.file)
            .inspect_err(|error| output::warn(format!("a deploy with this interpreter would fail: {error}")))
            .unwrap_or_default();
        if let Some(command) = plan.as_ref().filter(|_| folder.is_none()).and_then(|plan| installer(code, plan)) {
            let name = language.dependency_folder().unwrap_or_default();
            output::warn(format!(
                "the function lists dependencies, and {} has no {name}. Install them there: {command}",
                project.display()
            ));
        }
        Ok(Self { language, runtime, folder, uses_bundler: language == Language::Ruby && plan.is_some() })
    }

    /// Node's provided libraries, if `setup` has installed them.
    pub fn provided_modules(&self) -> Option<PathBuf> {
        Some(self.runtime.libraries.as_ref().filter(|_| self.language == Language::Nodejs)?.join("node_modules"))
    }

    /// Adds what to do, if a load has failed for want of one of Node's provided libraries. The other workers say it.
    pub fn with_advice(&self, error: anyhow::Error) -> anyhow::Error {
        let is_missing = |name: &str| error.to_string().contains(&format!(" '{name}'"));
        match provided_names(self.language).find(|name| is_missing(name)).filter(|_| self.runtime.libraries.is_none()) {
            Some(name) => anyhow!("{error}\nA server provides {name}. `fission-console setup` installs it here too."),
            None => error,
        }
    }

    /// This shell's, but for this program's own settings, which include its token.
    pub fn environment(&self) -> Result<Vec<(String, OsString)>> {
        let shell = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        let mut variables: Vec<_> =
            shell.filter(|(name, _)| !name.starts_with("CONSOLE_") && name != "TMPDIR").collect();
        if let Some(folder) = self.folder.as_ref().filter(|_| self.language == Language::Python) {
            let path = env::var_os("PATH").unwrap_or_default();
            let path = env::join_paths([folder.join("bin")].into_iter().chain(env::split_paths(&path)))?;
            variables.extend([("VIRTUAL_ENV".into(), folder.into()), ("PATH".into(), path)]);
        }
        variables.extend(self.provided_modules().map(|folder| ("NODE_PATH".into(), folder.into())));
        Ok(variables)
    }
}

/// Of Node's provided libraries; none for the other languages.
pub fn provided_names(language: Language) -> impl Iterator<Item = &'static str> {
    libraries::provided(language).into_iter().filter_map(|pinned| Some(pinned.rsplit_once('@')?.0))
}

/// The function's own, else the one that is activated, else that of a folder above.
fn virtual_environment(project: &Path) -> Option<PathBuf> {
    let mut places = project.ancestors().flat_map(|folder| [folder.join(".venv"), folder.join("venv")]);
    let own: Vec<_> = places.by_ref().take(2).collect();
    let active = env::var_os("VIRTUAL_ENV").and_then(|folder| std::path::absolute(folder).ok());
    own.into_iter().chain(active).chain(places).find(|folder| folder.join("pyvenv.cfg").exists())
}

/// Bundler says itself which gems it lacks, and Go fetches its modules.
fn installer(code: &Code, plan: &Plan) -> Option<String> {
    Some(match code.language {
        Language::Python if code.files.contains("requirements.txt") => {
            "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt".into()
        }
        Language::Python => "uv sync, or the like with your own tool".into(),
        Language::Nodejs => format!("{} install", plan.steps.get("MANAGER")?),
        Language::Php => "composer install".into(),
        Language::Ruby | Language::Go => return None,
    })
}
