//! The code of a function that the file lists.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::cli::client::Api;
use crate::cli::files::Excluded;
use crate::cli::output;
use crate::cli::project::{self, Project, ProjectArgs};
use crate::model::{HandlerStyle, Language, Packaging};

/// All that a version is made from.
#[derive(PartialEq)]
pub struct Source {
    pub path: PathBuf,
    pub shared: BTreeSet<PathBuf>,
    /// The project file and all that it names as `env_files`, by their canonical paths. They are never part of the code.
    pub variable_files: BTreeSet<PathBuf>,
    pub language: Option<Language>,
    pub entrypoint: Option<String>,
    pub handler_style: Option<HandlerStyle>,
    pub packaging: Option<Packaging>,
}

pub struct Code {
    pub project: Project,
    /// Differs whenever the version would.
    pub(super) fingerprint: String,
    /// For each path that was read.
    excluded: Vec<(PathBuf, Excluded)>,
}

impl Code {
    /// What is deployed has no say in the language or the entrypoint, so that one commit always gives one result.
    pub fn read(source: &Source, flags: &ProjectArgs) -> Result<Self> {
        let Source { path, shared, variable_files, language, entrypoint, handler_style, packaging } = source;
        ensure!(path.exists(), "{} does not exist; set the function's path", path.display());
        let flags = flags.at(path.clone(), *language, entrypoint.clone(), variable_files.clone());
        let mut project = flags.read(*handler_style, None)?;
        let mut excluded = vec![(path.clone(), std::mem::take(&mut project.excluded))];
        for path in shared {
            let left_out =
                project.add_shared(path, variable_files).with_context(|| format!("cannot share {}", path.display()))?;
            excluded.push((path.clone(), left_out));
        }
        let (calling, packaging) = (project.likeliest(), packaging.map(|it| it.to_string()).unwrap_or_default());
        let fingerprint = format!("{} {} {} {packaging}", project.files.digest()?, calling.entrypoint, calling.style);
        Ok(Self { project, fingerprint, excluded })
    }

    pub fn report_excluded(&self, all: bool) {
        for (path, excluded) in self.excluded.iter().filter(|(_, excluded)| !excluded.is_empty()) {
            output::note(format!("In {}:", path.display()));
            excluded.report(all);
        }
    }

    pub async fn lint(&mut self, server: Option<&Api>) -> Result<()> {
        let report = self.project.lint(server).await?;
        ensure!(report.ok, "{}", project::error_lines(&report));
        Ok(())
    }
}
