//! What a Go build needs beyond the user's files.

use std::sync::Arc;
use std::{fs, path::Path};

use crate::engine::Build;
use crate::engine::golang::{GO_SETTINGS, go_overlay};
use crate::engine::local::runner::context::RunnerContext;
use crate::engine::local::runner::toolchain::Toolchain;
use crate::error::Result;
use crate::model::Language;
use crate::sandbox::Job;
use crate::sandbox::folders::Folder;
use crate::supervisor::programs::GO_PROGRAM;

/// Makes the user's package a program that serves their handler.
pub fn add_worker(build: &Build, source: &Path) -> Result<()> {
    for (name, text) in go_overlay(&build.input, &build.symbol)? {
        fs::write(source.join(name), text)?;
    }
    Ok(())
}

/// For a rebuild: the script reads module versions from the old program, and never runs it. The job sees `work` as `root`.
pub fn add_old_program(job: &mut Job, build: &Build, work: &Path, root: &str) -> Result<()> {
    if let Some(old) = &build.replaces {
        let folder = work.join("old");
        fs::create_dir(&folder)?;
        old.unpack(&folder)?;
        job.env("OLD_PROGRAM", format!("{root}/old/{GO_PROGRAM}"));
    }
    Ok(())
}

/// Blocks for half a minute if nobody has compiled the shared standard library yet.
pub fn add_caches(job: &mut Job, context: &RunnerContext, toolchain: &Toolchain, cache: &Arc<Folder>) {
    let cache = job.mount_folder_writable(cache, "/cache");
    job.env("GOCACHE", format!("{cache}/build"))
        .env("GOMODCACHE", format!("{cache}/modules"))
        .env("PROGRAM", GO_PROGRAM);
    for (name, value) in GO_SETTINGS {
        job.env(name, value);
    }
    match context.libraries.install(Language::Go, toolchain) {
        Ok(seed) => {
            let seed = job.mount(&seed, "/seed");
            job.env("SEED", seed);
        }
        Err(cause) => tracing::warn!(cause = format!("{cause:#}"), "each tenant's first Go build will be slow"),
    }
}
