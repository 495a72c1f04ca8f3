//! What all servers of one user share: the libraries that Fission's images provide, Go's compiled standard library
//! and the package managers. No tenant's code takes part in making them, and sandboxes see them read-only.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::Programs;
use super::toolchain::Toolchain;
use crate::engine::build::{self, GO_SETTINGS};
use crate::model::Language;
use crate::sandbox::folders;
use crate::supervisor::libraries;

pub struct Libraries(Option<PathBuf>);

#[derive(Clone, Copy, PartialEq)]
pub enum Kit {
    /// For workers; for Go, the standard library.
    Libraries,
    /// For builds.
    Tools,
}

impl Kit {
    /// Those that the language has anything in.
    pub fn of(language: Language) -> impl Iterator<Item = Self> {
        let exists =
            move |kit: &Self| (*kit, language) == (Self::Libraries, Language::Go) || !kit.pins(language).is_empty();
        [Self::Libraries, Self::Tools].into_iter().filter(exists)
    }

    pub fn describe(self, language: Language) -> &'static str {
        match (self, language) {
            (Self::Libraries, Language::Go) => "the build cache",
            (Self::Libraries, _) => "the provided libraries",
            (Self::Tools, Language::Python) => "uv",
            (Self::Tools, _) => "pnpm and Yarn",
        }
    }

    fn pins(self, language: Language) -> Vec<String> {
        match self {
            Self::Libraries => libraries::provided(language).into_iter().map(String::from).collect(),
            Self::Tools => build::tools(language),
        }
    }
}

impl Libraries {
    pub fn new(programs: &Programs) -> Self {
        let default = || Some(dirs::cache_dir()?.join("fission-console/libraries"));
        Self(programs.libraries_dir.clone().or_else(default).and_then(|root| std::path::absolute(root).ok()))
    }

    pub fn installed(&self, kit: Kit, language: Language, toolchain: &Toolchain) -> Option<PathBuf> {
        Some(self.0.as_ref()?.join(name(kit, language, toolchain))).filter(|folder| folder.exists())
    }

    /// Blocks while this process or another installs them. The folder appears whole or not at all.
    pub fn install(&self, kit: Kit, language: Language, toolchain: &Toolchain) -> Result<PathBuf> {
        let root = self.0.as_ref().context("this user has no cache folder: name one with --libraries-dir")?;
        let name = name(kit, language, toolchain);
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
            let output = installer(kit, language, toolchain, &partial).stdin(Stdio::null()).output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
            folders::make_world_readable(&partial)?;
            fs::rename(&partial, &folder)?;
        }
        Ok(folder)
    }
}

fn name(kit: Kit, language: Language, toolchain: &Toolchain) -> String {
    let pins = hex::encode(&Sha256::digest(kit.pins(language).join("\n"))[..4]);
    match kit {
        Kit::Libraries => format!("{language}-{}-{pins}", toolchain.version),
        Kit::Tools => format!("tools-{language}-{pins}"),
    }
}

fn installer(kit: Kit, language: Language, toolchain: &Toolchain, into: &Path) -> Command {
    if language != Language::Go {
        let pins = kit.pins(language);
        return libraries::installer(
            language,
            &toolchain.program,
            &Vec::from_iter(pins.iter().map(String::as_str)),
            into,
        );
    }
    let mut command = Command::new(&toolchain.program);
    command.args(["build", "std"]).env_clear().envs(GO_SETTINGS).env("GOCACHE", into).current_dir(into);
    command
}
