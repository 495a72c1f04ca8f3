//! The folder that a function runs from: its own if that has the files as they run, so that a debugger knows their paths.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::dependencies::{Installed, provided_names};
use super::{code::Code, go, target::Target};
use crate::lint::Linter;
use crate::model::Language;

impl Code {
    /// Returns the root. A copy, if one is needed, is made in `scratch`.
    pub async fn lay_out(&self, target: &Target, installed: &Installed, scratch: &Path) -> Result<PathBuf> {
        let (file, is_built) = (&self.entry.file, !self.files.contains(&self.entry.file));
        ensure!(!is_built || target.folder.join(file).exists(), "there is no {file}; run the project's build script");
        if !self.needs_copy(target, installed)? {
            return Ok(target.folder.clone());
        }
        let root = scratch.join("function");
        if scratch.exists() {
            fs::remove_dir_all(scratch)?;
        }
        if Language::is_typescript(file) {
            Linter::default().compile_typescript(self.files.clone(), file).await?.unpack(&root)?;
        } else {
            self.files.unpack(&root)?;
        }
        if self.language == Language::Go {
            go::build(&installed.runtime.program, &self.files, &self.entry.symbol, &root).await?;
        }
        if let Some((name, folder)) = self.language.dependency_folder().zip(installed.folder.as_ref()) {
            link(folder, &root.join(name))?;
        }
        // Bundler's settings, and the folder that a build script wrote.
        for name in [".bundle"].into_iter().chain(file.split('/').next().filter(|_| is_built)) {
            link(&target.folder.join(name), &root.join(name))?;
        }
        if let Some(provided) = installed.provided_modules() {
            link(&provided, &scratch.join("node_modules"))?;
        }
        Ok(root)
    }

    fn needs_copy(&self, target: &Target, installed: &Installed) -> Result<bool> {
        let is_in_place = match self.files.names() {
            names if target.path.is_dir() => names.iter().all(|name| target.folder.join(name).exists()),
            [only] => target.path.canonicalize()? == target.folder.join(only),
            _ => false,
        };
        let is_compiled = self.language == Language::Go || Language::is_typescript(&self.entry.file);
        Ok(!is_in_place || is_compiled || self.imports_provided_module(installed)?)
    }

    /// Node's `import` finds those only in a folder above the code.
    fn imports_provided_module(&self, installed: &Installed) -> Result<bool> {
        if installed.folder.is_some() || installed.provided_modules().is_none() {
            return Ok(false);
        }
        for name in provided_names(self.language) {
            for quote in ['"', '\''] {
                if self.files.file_containing(&format!("from {quote}{name}"))?.is_some() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// Unless there is nothing to link to, or the code has that path itself.
fn link(target: &Path, link: &Path) -> Result<()> {
    if target.exists() && !link.exists() {
        fs::create_dir_all(link.with_file_name(""))?;
        symlink(target, link)?;
    }
    Ok(())
}
