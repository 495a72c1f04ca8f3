//! Gets the agent and the provided libraries into an image that has neither.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fission_console_model::Language;
use fission_console_sandbox::folders;
use fission_console_supervisor::{libraries, programs};

/// Where our image has each language's libraries.
const LIBRARIES: &str = "/usr/local/share/fission-console/libraries";

/// For the init container.
pub fn copy(language: Language, into: &Path) -> Result<()> {
    let (from, cannot) = (Path::new(LIBRARIES).join(language.as_str()), || format!("cannot fill {}", into.display()));
    fs::copy(std::env::current_exe()?, into.join("agent")).with_context(cannot)?;
    let copied = folders::walk(&from, |path, metadata| {
        let copy = into.join("libraries").join(path.strip_prefix(&from).expect("the walk starts there"));
        // The only links are npm's to programs, which nothing runs.
        match metadata.file_type() {
            kind if kind.is_dir() => fs::create_dir_all(copy),
            kind if kind.is_file() => fs::copy(path, copy).map(drop),
            _ => Ok(()),
        }
    });
    copied.with_context(cannot)
}

/// For the build of an image. It runs where they are to be used, so that native code fits that interpreter.
pub fn libraries(language: Language, into: &Path, all: bool) -> Result<()> {
    let usual = if all { libraries::in_image(language) } else { &[] };
    let wanted = &[usual, libraries::lacking_in_image(language)].concat();
    ensure!(!wanted.is_empty(), "there is nothing to install for {language}");
    fs::create_dir_all(into)?;
    let status = libraries::installer(language, programs::interpreter(language).as_ref(), wanted, into).status()?;
    ensure!(status.success(), "the installer failed: {status}");
    Ok(folders::make_world_readable(into)?)
}
