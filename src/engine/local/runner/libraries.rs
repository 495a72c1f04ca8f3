//! What all servers of one user share: the libraries that Fission's images provide, and Go's compiled standard
//! library. No tenant's code takes part in making them, and sandboxes see them read-only.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::RunnerSettings;
use super::toolchain::Toolchain;
use crate::engine::golang::GO_SETTINGS;
use crate::model::Language;
use crate::sandbox::folders;
use crate::supervisor::libraries;

pub struct Libraries(Option<PathBuf>);

impl Libraries {
    pub fn new(settings: &RunnerSettings) -> Self {
        let default = || Some(dirs::cache_dir()?.join("fission-console/libraries"));
        Self(settings.libraries_dir.clone().or_else(default).and_then(|root| std::path::absolute(root).ok()))
    }

    /// Whether the language has anything to install.
    pub fn exist_for(language: Language) -> bool {
        language == Language::Go || !libraries::provided(language).is_empty()
    }

    pub fn installed(&self, language: Language, toolchain: &Toolchain) -> Option<PathBuf> {
        Some(self.0.as_ref()?.join(name(language, toolchain))).filter(|folder| folder.exists())
    }

    /// Blocks while this process or another installs them. The folder appears whole or not at all.
    pub fn install(&self, language: Language, toolchain: &Toolchain) -> Result<PathBuf> {
        let root = self.0.as_ref().context("this user has no cache folder: name one with --libraries-dir")?;
        let name = name(language, toolchain);
        let (folder, partial) = (root.join(&name), root.join(format!("{name}.partial")));
        if folder.exists() {
            return Ok(folder);
        }
        fs::create_dir_all(root).with_context(|| format!("cannot make {}", root.display()))?;
        let lock = File::create(root.join(format!("{name}.lock")))?;
        lock.lock()?;
        if !folder.exists() {
            // Go goes on from what an interrupted run left.
            if language != Language::Go && partial.exists() {
                fs::remove_dir_all(&partial)?;
            }
            fs::create_dir_all(&partial)?;
            let output = installer(language, toolchain, &partial).stdin(Stdio::null()).output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
            folders::make_world_readable(&partial)?;
            fs::rename(&partial, &folder)?;
        }
        Ok(folder)
    }
}

fn name(language: Language, toolchain: &Toolchain) -> String {
    let pins = Sha256::digest(libraries::provided(language).join("\n"));
    format!("{language}-{}-{}", toolchain.version, hex::encode(&pins[..4]))
}

fn installer(language: Language, toolchain: &Toolchain, into: &Path) -> Command {
    if language != Language::Go {
        return libraries::installer(language, &toolchain.program, &libraries::provided(language), into);
    }
    let mut command = Command::new(&toolchain.program);
    command.args(["build", "std"]).env_clear().envs(GO_SETTINGS).env("GOCACHE", into).current_dir(into);
    command
}
