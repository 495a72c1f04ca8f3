//! `init`: a starter function, the same that the web console offers.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::cli::output::{self, Format};
use crate::model::Language;

#[derive(clap::Args)]
pub struct Init {
    /// The folder, whose name becomes the function's; it is made if need be
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// nodejs, python, go, php or ruby
    #[arg(long, short, default_value = "python")]
    language: Language,
    #[command(flatten)]
    format: Format,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let Self { folder, language, format } = self;
        let file = folder.join(language.main_file());
        ensure!(!file.exists(), "{} exists already; deploy it, or choose another folder", file.display());
        let write = || {
            fs::create_dir_all(&folder)?;
            File::create_new(&file)?.write_all(template(language).as_bytes())
        };
        write().with_context(|| format!("cannot write {}", file.display()))?;
        format.show(&json!({"file": file.to_string_lossy(), "language": language}), |_| {
            output::print(format!("Wrote {}. Next: fission-console deploy {}", file.display(), folder.display()));
        });
        Ok(())
    }
}

fn template(language: Language) -> &'static str {
    match language {
        Language::Nodejs => include_str!("../../templates/nodejs/main.js"),
        Language::Python => include_str!("../../templates/python/main.py"),
        Language::Go => include_str!("../../templates/go/main.go"),
        Language::Php => include_str!("../../templates/php/main.php"),
        Language::Ruby => include_str!("../../templates/ruby/main.rb"),
    }
}
