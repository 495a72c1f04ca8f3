//! The function that the arguments mean, with its settings from the flags and from `console.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Run;
use crate::cli::files::Watched;
use crate::cli::project_file::{self, FILE_NAME, ProjectFile, Source, Wanted};
use crate::cli::{input, output, project};
use crate::model::{DEFAULT_MEMORY_MB, DEFAULT_TIMEOUT, EnvVars, HandlerStyle, Language, Route};

pub struct Target {
    pub name: String,
    pub path: PathBuf,
    /// That path, or for a file the folder that has it.
    pub folder: PathBuf,
    pub style: Option<HandlerStyle>,
    pub concurrency: Option<u32>,
    pub timeout: u32,
    pub memory_mb: u32,
    pub route: Option<Route>,
    /// From the flags.
    variables: BTreeMap<String, String>,
    /// The project file that lists it, and what that says.
    listed: Option<(PathBuf, Wanted)>,
}

impl Target {
    pub fn find(run: &Run) -> Result<Self> {
        let given = &run.project.path;
        let (mut settings, words): (Vec<_>, Vec<_>) = run.env.iter().partition(|setting| setting.contains('='));
        let listed = find_listed(given, words.first().map(|word| word.as_str()))?;
        let wanted = listed.as_ref().map(|(_, wanted)| wanted);
        if wanted.is_some() {
            ensure!(words.len() <= 1, "with a {FILE_NAME}, --env names one environment; a variable is NAME=VALUE");
            ensure!(
                run.handler_style.is_none() && !run.project.describes_code(),
                "with a {FILE_NAME}, the language, entrypoint and style come from the file; leave those flags out"
            );
        } else {
            settings.extend(words);
        }
        let path = wanted.map_or(given, |wanted| &wanted.source.path).clone();
        ensure!(
            path.exists(),
            "{} does not exist; give a source file, a folder, a zip, or a function that a {FILE_NAME} lists",
            path.display()
        );
        let name = match wanted {
            Some(wanted) => wanted.name.clone(),
            None => project::name_of(&project::naming_path(&path)?).map_or("function".into(), |it| it.as_str().into()),
        };
        let real = path.canonicalize()?;
        Ok(Self {
            name,
            folder: if real.is_dir() { real } else { real.with_file_name("") },
            path,
            style: run.handler_style,
            concurrency: run.concurrency.or(wanted.and_then(|wanted| wanted.concurrency)),
            timeout: wanted.map_or(DEFAULT_TIMEOUT, |wanted| wanted.timeout),
            memory_mb: wanted.map_or(DEFAULT_MEMORY_MB, |wanted| wanted.memory_mb),
            route: wanted.and_then(|wanted| wanted.route.as_deref()).map(str::parse).transpose()?,
            variables: settings.into_iter().map(|setting| input::variable(setting)).collect::<Result<_>>()?,
            listed,
        })
    }

    /// If a project file lists it.
    pub fn source(&self) -> Option<&Source> {
        self.listed.as_ref().map(|(_, wanted)| &wanted.source)
    }

    pub fn variables(&self) -> Result<EnvVars> {
        let mut variables = BTreeMap::new();
        if let Some((_, wanted)) = &self.listed {
            variables = wanted.read_variables()?;
            for name in wanted.secrets.iter().filter(|name| !self.variables.contains_key(*name)) {
                match project_file::secret_from_environment(name)? {
                    Some(value) => drop(variables.insert(name.clone(), value)),
                    None => output::warn(format!("the secret {name} is not set; export it in this shell")),
                }
            }
        }
        variables.extend(self.variables.clone());
        Ok(variables.try_into()?)
    }

    pub fn watched(&self) -> Watched {
        let installed = Language::ALL.into_iter().filter_map(Language::dependency_folder);
        let mut watched =
            Watched { code: vec![self.path.clone()], others: installed.map(|name| self.folder.join(name)).collect() };
        // What a build script writes is usually ignored by Git.
        watched
            .code
            .extend(["dist", "build"].map(|name| self.folder.join(name)).into_iter().filter(|_| self.is_node()));
        if let Some((file, wanted)) = &self.listed {
            watched.code.extend(wanted.source.shared.iter().cloned());
            watched.others.extend(wanted.env_files().chain([file]).cloned());
        }
        watched
    }

    fn is_node(&self) -> bool {
        self.folder.join("package.json").exists()
    }
}

/// Looks in the nearest project file for the function of that name or path, or for its only one.
fn find_listed(given: &Path, environment: Option<&str>) -> Result<Option<(PathBuf, Wanted)>> {
    let real = given.canonicalize().ok();
    let start = real.clone().map_or_else(std::env::current_dir, Ok)?;
    let Some(path) = start.ancestors().find_map(project_file::find) else { return Ok(None) };
    let file = ProjectFile::read(&path)?;
    let is_named = |wanted: &Wanted| Path::new(&wanted.key) == given;
    let is_at_path = |wanted: &Wanted| real.is_some() && wanted.source.path.canonicalize().ok() == real;
    let is_whole_project = real.as_deref().and_then(project_file::find).is_some();

    let all = file.all_functions()?;
    let keys = |is_meant: &dyn Fn(&Wanted) -> bool| {
        let mut keys: Vec<_> = all.iter().filter(|wanted| is_meant(wanted)).map(|wanted| &*wanted.key).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    };
    let meant = [keys(&is_named), keys(&is_at_path), keys(&|_| is_whole_project)];
    let key = match meant.iter().find(|keys| !keys.is_empty()).map(Vec::as_slice) {
        Some([key]) => *key,
        Some(several) => bail!("say which function of {} to run: {}", path.display(), several.join(", ")),
        None if real.is_some() => return Ok(None),
        None => bail!("{} has no function {}; it has {}", path.display(), given.display(), keys(&|_| true).join(", ")),
    };
    let wanted = file.functions(environment)?.into_iter().find(|wanted| wanted.key == key);
    Ok(Some((path, wanted.context("every environment has every function")?)))
}
