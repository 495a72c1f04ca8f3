//! The `Gemfile`, which is code, and so is judged from its words.

use fission_console_model::error::Result;

use super::{Needs, Reads, has_files_in, names, read};
use crate::bundle::Bundle;

pub(super) fn needs(files: &Bundle) -> Result<Option<Needs>> {
    let Some(gemfile) = read(files, "Gemfile")?.filter(|_| !has_files_in(files, "vendor/bundle/")) else {
        return Ok(None);
    };
    let lines = || gemfile.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    let mentions = |words: &[&str]| lines().any(|line| words.iter().any(|word| line.contains(word)));
    let reads_more = mentions(&["path", "gemspec", "eval_gemfile", "file:", "File.", "require_relative"]);
    if !reads_more && !mentions(&["gem ", "gem("]) {
        return Ok(None);
    }
    let mut read = names(&["Gemfile", "Gemfile.lock", ".bundle/config"]);
    read.extend(files.names().iter().filter(|name| name.starts_with("vendor/cache/")).cloned());
    let reads = if reads_more { Reads::All } else { Reads::Only(read) };
    Ok(Some(Needs { reads, steps: Vec::new(), added: Vec::new() }))
}
