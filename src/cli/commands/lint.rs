//! `lint`: the check that `deploy` makes first.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::cli::client::{Api, Connection};
use crate::cli::output::{self, Format};
use crate::cli::project::{self, ProjectArgs};
use crate::cli::project_file::{self, Code, FILE_NAME, ProjectFile};
use crate::model::HandlerStyle;

#[derive(clap::Args)]
pub struct Lint {
    #[command(flatten)]
    project: ProjectArgs,
    /// With app, the entrypoint names an application [default: from the files]
    #[arg(long, value_name = "STYLE")]
    handler_style: Option<HandlerStyle>,
    /// Also list the files that `deploy` would send, and all that it would leave out
    #[arg(long, conflicts_with = "json")]
    files: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Lint {
    pub async fn run(self) -> Result<()> {
        let server = self.connection.chosen_server()?.map(|url| Api::new(url, None)).transpose()?;
        if let Some(file) = project_file::find(&self.project.path) {
            return self.run_project(&file, server.as_ref()).await;
        }
        let mut project = self.project.read(self.handler_style, None)?;
        if self.files {
            project.files.names().iter().for_each(output::print);
        }
        project.excluded.report(self.files);
        let report = project.lint(server.as_ref()).await?;
        self.format.show(&report, |report| {
            if let (true, Some((entrypoint, files))) = (report.ok, report.results.split_last()) {
                let files = output::count(files.len(), &format!("{} file", project.language));
                output::print(format!("No errors in {files}; {}.", entrypoint.output.as_deref().unwrap_or_default()));
            }
        });
        ensure!(report.ok, "{}", project::error_lines(&report));
        Ok(())
    }

    /// The file, and the code of each environment's functions.
    async fn run_project(&self, path: &Path, server: Option<&Api>) -> Result<()> {
        ensure!(
            self.handler_style.is_none() && !self.project.describes_code(),
            "with a {FILE_NAME}, the language, entrypoint and style come from the file; leave those flags out"
        );
        let mut checked = Vec::new();
        for function in ProjectFile::read(path)?.all_functions()? {
            if checked.contains(&function.source) {
                continue;
            }
            let mut code = Code::read(&function.source, &self.project).with_context(|| function.name.clone())?;
            if self.files {
                code.project.files.names().iter().for_each(|name| output::print(format!("{}: {name}", function.name)));
            }
            code.report_excluded(self.files);
            code.lint(server).await.context(function.name)?;
            checked.push(function.source);
        }
        self.format.show(&json!({"ok": true}), |_| {
            output::print(format!("No errors in {} or its functions.", path.display()));
        });
        Ok(())
    }
}
