//! Which of the user's files are deployed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ignore::{DirEntry, WalkBuilder};

use crate::code::{Bundle, Limits};

/// In the form of `.gitignore`, and stronger.
const IGNORE_FILE: &str = ".consoleignore";
/// Only to catch a mistake, such as deploying one's home folder. The server has the real limits.
pub const LIMITS: Limits = Limits { packed: 1 << 30, unpacked: 1 << 30, entries: 100_000 };

#[derive(Default)]
pub struct Listing {
    /// Each one's name in the bundle, and where it is.
    pub files: Vec<(String, PathBuf)>,
    /// Links that lead to no file inside the folder.
    pub stray_links: Vec<String>,
}

/// A folder's files, less hidden and ignored ones and what is installed or cached there; or the one file.
pub fn list(path: &Path) -> Result<Listing> {
    let root = path.canonicalize().with_context(|| format!("cannot open {}", path.display()))?;
    if !root.is_dir() {
        ensure!(root.is_file(), "{} is neither a file nor a folder", path.display());
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        return Ok(Listing { files: vec![(name, root)], ..Listing::default() });
    }
    // A .gitignore counts without a repository too, but then not those of the folders above.
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let mut walk = WalkBuilder::new(&root);
    walk.require_git(in_repository).parents(in_repository).ignore(false).add_custom_ignore_filename(IGNORE_FILE);
    walk.filter_entry(|entry| !is_generated(entry)).sort_by_file_name(Ord::cmp);

    let mut listing = Listing::default();
    for entry in walk.build() {
        let entry = entry?;
        let name = entry.path().strip_prefix(&root)?;
        let name = name.to_str().with_context(|| format!("the name of {} is not UTF-8", name.display()))?.to_owned();
        if entry.path_is_symlink() {
            match entry.path().canonicalize() {
                Ok(target) if target.starts_with(&root) && target.is_file() => listing.files.push((name, target)),
                _ => listing.stray_links.push(name),
            }
        } else if entry.file_type().is_some_and(|kind| kind.is_file()) {
            listing.files.push((name, entry.into_path()));
        }
        let most = LIMITS.entries;
        ensure!(listing.files.len() <= most, "{} has over {most} files; is it the right folder?", path.display());
    }
    Ok(listing)
}

/// The server installs dependencies for its own system, from the manifest.
fn is_generated(entry: &DirEntry) -> bool {
    let path = entry.path();
    entry.file_name() == "__pycache__"
        || (entry.file_name() == "node_modules" && path.with_file_name("package.json").exists())
        || (entry.file_type().is_some_and(|kind| kind.is_dir()) && path.join("pyvenv.cfg").exists())
}

pub fn pack(files: Vec<(String, PathBuf)>) -> Result<Bundle> {
    for (name, path) in &files {
        File::open(path)
            .with_context(|| format!("cannot read {name}; if it is not needed, list it in {IGNORE_FILE}"))?;
    }
    Ok(Bundle::from_paths(files, &LIMITS)?)
}

pub fn read_zip(path: &Path) -> Result<Bundle> {
    let zip = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Bundle::from_upload(&zip.into(), &LIMITS)?)
}
