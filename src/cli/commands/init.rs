//! `init`: a starter function or application, the same that the web console offers.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::cli::output::{self, Format};
use crate::model::Language;

/// For a template whose handler is async, and keeps nothing between calls.
const ASYNC_CONCURRENCY: u32 = 50;

#[derive(clap::Args)]
pub struct Init {
    /// The folder, whose name becomes the function's; it is made if need be
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// nodejs, python, go, php or ruby
    #[arg(long, short, default_value = "python", default_value_if("typescript", "true", "nodejs"))]
    language: Language,
    /// Write a web application, with routes of its own, in place of a handler
    #[arg(long)]
    app: bool,
    /// Write it in TypeScript, for Node
    #[arg(long, conflicts_with = "app")]
    typescript: bool,
    #[command(flatten)]
    format: Format,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let Self { folder, language, app, typescript, format } = self;
        ensure!(!typescript || language == Language::Nodejs, "--typescript is for nodejs, not {language}");
        let files: Vec<_> =
            template(language, app, typescript).iter().map(|(name, text)| (folder.join(name), text)).collect();
        for (file, _) in &files {
            ensure!(!file.exists(), "{} exists already; deploy it, or choose another folder", file.display());
        }
        for (file, text) in &files {
            let write = || {
                fs::create_dir_all(file.parent().unwrap_or(&folder))?;
                File::create_new(file)?.write_all(text.as_bytes())
            };
            write().with_context(|| format!("cannot write {}", file.display()))?;
        }
        let names: Vec<_> = files.iter().map(|(file, _)| file.to_string_lossy()).collect();
        let concurrency = (language == Language::Nodejs && !app).then_some(ASYNC_CONCURRENCY);
        format.show(
            &json!({"file": names[0], "files": names, "language": language, "concurrency": concurrency}),
            |_| {
                let flag = concurrency.map(|calls| format!(" --concurrency {calls}")).unwrap_or_default();
                output::print(format!(
                    "Wrote {}. Next: fission-console deploy {}{flag}",
                    names.join(", "),
                    folder.display()
                ));
            },
        );
        Ok(())
    }
}

/// Each file's name and text, the main one first.
fn template(language: Language, app: bool, typescript: bool) -> &'static [(&'static str, &'static str)] {
    macro_rules! files {
        ($folder:literal: $($name:literal),+) => {
            &[$(($name, include_str!(concat!("../../templates/", $folder, "/", $name)))),+]
        };
    }
    match (language, app) {
        (Language::Nodejs, false) if typescript => files!("nodejs/typescript": "main.ts"),
        (Language::Nodejs, false) => files!("nodejs": "main.js"),
        (Language::Nodejs, true) => files!("nodejs/app": "main.js"),
        (Language::Python, false) => files!("python": "main.py"),
        (Language::Python, true) => files!("python/app": "main.py", "requirements.txt"),
        (Language::Go, false) => files!("go": "main.go"),
        (Language::Go, true) => files!("go/app": "main.go"),
        (Language::Php, false) => files!("php": "main.php"),
        (Language::Php, true) => files!("php/app": "public/index.php"),
        (Language::Ruby, false) => files!("ruby": "main.rb"),
        (Language::Ruby, true) => files!("ruby/app": "config.ru"),
    }
}
