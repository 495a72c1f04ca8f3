//! `lint`: the check that `deploy` makes first.

use anyhow::{Result, ensure};

use crate::cli::client::{Api, Connection};
use crate::cli::output::{self, Format};
use crate::cli::project::{self, ProjectArgs};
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
        let mut project = self.project.read(self.handler_style, None)?;
        if self.files {
            project.files.names().iter().for_each(output::print);
        }
        project.excluded.report(self.files);
        let server = self.connection.chosen_server()?.map(|url| Api::new(url, None)).transpose()?;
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
}
