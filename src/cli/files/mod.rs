//! Which of the user's files are deployed.

mod excluded;
mod secrets;

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;
use ignore::gitignore::Gitignore;

pub use excluded::Excluded;
use excluded::{IGNORE_FILE, Reason};

use super::export_format;
use crate::code::{ArchiveLimits, Bundle, CodePage};

/// No function needs these, so they are excluded silently.
const UNREPORTED: [&str; 5] = [".git", ".gitignore", IGNORE_FILE, ".DS_Store", "__pycache__"];
/// Only to catch a mistake, such as deploying one's home folder. The server has the real limits.
pub const LIMITS: ArchiveLimits = ArchiveLimits { packed: 1 << 30, unpacked: 1 << 30, entries: 100_000 };

#[derive(Default)]
pub struct Listing {
    /// Each one's name in the bundle, and where it is.
    pub files: Vec<(String, PathBuf)>,
    pub excluded: Excluded,
}

/// The files of a folder that are deployed, and what is not; or the one file.
pub fn list(path: &Path) -> Result<Listing> {
    let root = path.canonicalize().with_context(|| format!("cannot open {}", path.display()))?;
    if !root.is_dir() {
        ensure!(root.is_file(), "{} is neither a file nor a folder", path.display());
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        return Ok(Listing { files: vec![(name, root)], ..Listing::default() });
    }
    ensure!(
        !export_format::holds_saved_settings(&root),
        "{} is an export, which holds the values of variables; use `fission-console import`",
        path.display()
    );
    let paths = walk(&root)?;
    let walked: HashSet<&PathBuf> = paths.iter().collect();
    let mut listing = Listing::default();
    for path in &paths {
        if path.is_symlink() || !path.is_dir() {
            listing.add_file(&root, path)?;
            continue;
        }
        for entry in fs::read_dir(path)? {
            let path = entry?.path();
            if !walked.contains(&path) && !UNREPORTED.iter().any(|name| path.ends_with(name)) {
                let slash = if path.is_dir() { "/" } else { "" };
                listing
                    .excluded
                    .add(exclusion_reason(&path), format!("{}{slash}", path.strip_prefix(&root)?.display()));
            }
        }
    }
    Ok(listing)
}

impl Listing {
    fn add_file(&mut self, root: &Path, path: &Path) -> Result<()> {
        let name = path.strip_prefix(root)?;
        let name = name.to_str().with_context(|| format!("the name of {} is not UTF-8", name.display()))?.to_owned();
        let target = if path.is_symlink() { path.canonicalize().ok() } else { Some(path.to_owned()) };
        match target.filter(|target| target.starts_with(root) && target.is_file()) {
            None => self.excluded.add(Reason::NotAFile, name),
            Some(target) if secrets::is_private_key(&target) && !is_explicitly_included(path) => {
                self.excluded.add(Reason::PrivateKey, name);
            }
            Some(target) => self.files.push((name, target)),
        }
        Ok(())
    }
}

/// `root` and the paths below it, less hidden and ignored ones, exports, and what is installed or cached there.
/// It reads few files, so it is cheap enough to poll.
pub fn walk(root: &Path) -> Result<Vec<PathBuf>> {
    // A .gitignore counts without a repository too, but then not those of the folders above.
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let mut walk = WalkBuilder::new(root);
    walk.require_git(in_repository).parents(in_repository).ignore(false).add_custom_ignore_filename(IGNORE_FILE);
    walk.sort_by_file_name(Ord::cmp).filter_entry(|entry| {
        let path = entry.path();
        entry.file_type().is_some_and(|kind| kind.is_file())
            || !(is_generated(path) || (export_format::is_export(path) && !is_explicitly_included(path)))
    });
    let max = LIMITS.entries;
    let paths = walk.build().take(max + 1).map(|entry| Ok(entry?.into_path())).collect::<Result<Vec<_>>>()?;
    ensure!(paths.len() <= max, "{} has over {max} files; is it the right folder?", root.display());
    Ok(paths)
}

fn exclusion_reason(path: &Path) -> Reason {
    if is_generated(path) {
        Reason::Installed
    } else if export_format::is_export(path) {
        Reason::Export
    } else if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
        Reason::Hidden
    } else {
        Reason::Ignored
    }
}

/// The server installs dependencies for its own system, from the manifest.
fn is_generated(folder: &Path) -> bool {
    folder.ends_with("__pycache__")
        || (folder.ends_with("node_modules") && folder.with_file_name("package.json").exists())
        || folder.join("pyvenv.cfg").exists()
}

/// Whether a `!` line names this very path. A wildcard such as `!*.pem` may have been meant for other files.
fn is_explicitly_included(path: &Path) -> bool {
    let nearest = path.ancestors().skip(1).find_map(|folder| {
        let (rules, _) = Gitignore::new(folder.join(IGNORE_FILE));
        let rule = rules.matched(path, path.is_dir());
        rule.inner().map(|rule| rule.is_whitelist() && !rule.original().contains(['*', '?']))
    });
    nearest.unwrap_or(false)
}

pub fn pack(files: Vec<(String, PathBuf)>) -> Result<Bundle> {
    for (name, path) in &files {
        File::open(path)
            .with_context(|| format!("cannot read {name}; if it is not needed, list it in {IGNORE_FILE}"))?;
    }
    Ok(Bundle::from_paths(files, &LIMITS)?)
}

pub fn read_zip(path: &Path, code_page: CodePage) -> Result<Bundle> {
    let zip = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Bundle::from_upload(&zip.into(), &LIMITS, code_page)?)
}
