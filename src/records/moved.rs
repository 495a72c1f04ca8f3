//! The parts of a data folder that `migrate` has moved to PostgreSQL or S3.

use std::path::Path;

use anyhow::{Context, ensure};

/// What `migrate` adds to the name of what it has moved.
pub(super) const MOVED: &str = "migrated";

/// Fails where `migrate` has moved this part of a data folder away, so that no server starts on an empty one.
pub(super) fn check_not_moved(path: &Path, flag: &str) -> anyhow::Result<()> {
    let moved = path.with_added_extension(MOVED);
    ensure!(
        path.exists() || !moved.exists(),
        "`fission-console migrate` has moved {} away: set {flag}, or delete {} to begin anew",
        path.display(),
        moved.display()
    );
    Ok(())
}

pub(super) fn set_aside(path: &Path) -> anyhow::Result<()> {
    std::fs::rename(path, path.with_added_extension(MOVED)).with_context(|| format!("cannot rename {}", path.display()))
}
