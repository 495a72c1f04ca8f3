//! `backup`, `restore` and `migrate`.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;

use crate::backup;
use crate::cli::{log, output};
use crate::records::Moved;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct BackupFile {
    /// A tar.gz, or - for standard output or input. It holds every function's variables
    file: PathBuf,
    #[command(flatten)]
    settings: Box<Settings>,
}

impl BackupFile {
    /// An earlier file of that name stays until the new one is whole.
    pub async fn write(self) -> Result<()> {
        log::start(&self.settings)?;
        let lost = if self.is_standard_stream() {
            ensure!(!io::stdout().is_terminal(), "send the output to a file, or name one");
            backup::write(&self.settings, BufWriter::new(io::stdout())).await?
        } else {
            let (path, unwritable) =
                (std::path::absolute(&self.file)?, || format!("cannot write {}", self.file.display()));
            ensure!(!path.is_dir(), "{} is a folder; name a file", self.file.display());
            let folder = path.parent().with_context(unwritable)?;
            // A temporary file has mode 0600 from the start.
            let file = tempfile::NamedTempFile::new_in(folder).with_context(unwritable)?;
            let lost = backup::write(&self.settings, BufWriter::new(file.as_file())).await?;
            file.as_file().sync_all().with_context(unwritable)?;
            let size = file.persist(&path).with_context(unwritable)?.metadata()?.len();
            File::open(folder)?.sync_all()?;
            output::print(format!("Wrote {} ({}).", self.file.display(), HumanBytes(size)));
            lost
        };
        ensure!(
            lost.is_empty(),
            "the backup has all but these files, which the object store has lost:\n{}",
            lost.join("\n")
        );
        Ok(())
    }

    pub async fn restore(self) -> Result<()> {
        log::start(&self.settings)?;
        let manifest = if self.is_standard_stream() {
            backup::restore(&self.settings, io::stdin()).await?
        } else {
            let file = File::open(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
            backup::restore(&self.settings, BufReader::new(file)).await?
        };
        output::print(format!(
            "Restored the backup of {}. Schedules and jobs stay paused until `fission-console resume`.",
            output::local_time(manifest.made_at)
        ));
        Ok(())
    }

    fn is_standard_stream(&self) -> bool {
        self.file.as_os_str() == "-"
    }
}

pub async fn migrate(settings: &Settings) -> Result<()> {
    log::start(settings)?;
    let Moved { database, files } = backup::migrate(settings).await?;
    let files = files.map(|count| format!("{} to S3", output::count(count, "file")));
    let moved: Vec<_> = database.then(|| "the records to PostgreSQL".into()).into_iter().chain(files).collect();
    output::print(match moved.is_empty() {
        true => "Nothing is left to move.".into(),
        false => format!(
            "Moved {}. Once the server runs with these settings, delete *.migrated in {}.",
            moved.join(" and "),
            settings.data_dir()?.display()
        ),
    });
    Ok(())
}
