//! `image`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use serde_json::json;

use crate::cli::client::{Api, function_path};
use crate::cli::output::{self, Format};
use crate::model::{DEFAULT_MEMORY_MB, DEFAULT_TIMEOUT};
use crate::wire::FunctionDetail;

#[derive(clap::Args)]
pub struct Image {
    /// The function
    name: String,
    /// The tar to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// The version [default: the active one]
    #[arg(long = "version", id = "number", value_name = "VERSION")]
    version: Option<u32>,
}

impl Image {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        let (name, shown) = (&self.name, self.output.display());
        let function: FunctionDetail = api.get(&function_path(name, "")).await?;
        let version = self.version.map(|number| number.to_string()).or(function.version.clone());
        // Renaming would replace a device or a pipe.
        ensure!(!self.output.exists() || self.output.is_file(), "{shown} is not a regular file");
        let cannot_write = || format!("cannot write {shown}");
        let folder = self.output.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;
        let (digest, size) = api.image(name, version.as_deref(), &mut file).await?;
        file.persist(&self.output).with_context(cannot_write)?;

        let image = format!("localhost/{name}:{}", version.as_deref().unwrap_or_default());
        let result = json!({"name": name, "version": version, "file": self.output, "image": image, "digest": digest, "size": size});
        format.show(&result, |_| {
            output::print(format!("Wrote {image} to {shown}: {}, {digest}.", HumanBytes(size)));
            output::print(format!(
                "\n  docker load -i {shown}\n  docker run -p 8080:8080 {}{image}",
                variables(&function)
            ));
        });
        Ok(())
    }
}

/// Flags for what an image does not hold: the settings that are not at their defaults, and the names of variables and secrets.
fn variables(FunctionDetail { settings, language, env_vars, secrets, .. }: &FunctionDetail) -> String {
    let values = [
        ("TIMEOUT", settings.timeout, DEFAULT_TIMEOUT),
        ("MEMORY_MB", settings.memory_mb, DEFAULT_MEMORY_MB),
        ("CONCURRENCY", settings.concurrency, settings.handler_style.default_concurrency(*language)),
    ];
    let changed = values.into_iter().filter(|(_, value, default)| value != default);
    let changed = changed.map(|(name, value, _)| format!("FUNCTION_{name}={value}"));
    let names = env_vars.names().map(String::from).chain(secrets.iter().cloned());
    changed.chain(names).map(|variable| format!("-e {variable} ")).collect()
}
