//! Which of the user's files are deployed.

mod excluded;
mod secrets;
mod tool_settings;
mod watch;

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;
use ignore::gitignore::Gitignore;

pub use excluded::Excluded;
use excluded::{IGNORE_FILE, Reason};
pub use watch::{Watch, Watched};

use super::export_format;
use crate::code::{ArchiveLimits, Bundle, CodePage, Packed, text};

/// No function needs these, so they are excluded silently.
const UNREPORTED: [&str; 5] = [".git", ".gitignore", IGNORE_FILE, ".DS_Store", "__pycache__"];
/// Only to catch a mistake, such as deploying one's home folder. The server has the real limits.
pub const LIMITS: ArchiveLimits = ArchiveLimits { packed: 1 << 30, unpacked: 1 << 30, entries: 100_000 };

#[derive(Default)]
pub struct Listing {
    /// Each one's name in the bundle, and where it is.
    pub files: Vec<(String, PathBuf)>,
    /// Those that are sent with other contents than they have here.
    pub rewritten: Vec<(String, String)>,
    pub root: PathBuf,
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
    let mut listing = Listing { root: root.clone(), ..Listing::default() };
    for path in &paths {
        if path.is_symlink() || !path.is_dir() {
            listing.add_file(path, &walked)?;
            continue;
        }
        for entry in fs::read_dir(path)? {
            let path = entry?.path();
            let leads_to_walked = || path.is_dir() && walked.iter().any(|below| below.starts_with(&path));
            let is_sent = walked.contains(&path) || (tool_settings::is_their_folder(&path) && leads_to_walked());
            if !is_sent && !UNREPORTED.iter().any(|name| path.ends_with(name)) {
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
    fn add_file(&mut self, path: &Path, walked: &HashSet<&PathBuf>) -> Result<()> {
        let name = path.strip_prefix(&self.root)?;
        let name = name.to_str().with_context(|| format!("the name of {} is not UTF-8", name.display()))?.to_owned();
        let target = if path.is_symlink() { path.canonicalize().ok() } else { Some(path.to_owned()) };
        match target.filter(|target| target.starts_with(&self.root) && (target.is_file() || walked.contains(target))) {
            None => self.excluded.add(Reason::NotAFile, name),
            Some(target)
                if target.is_file() && tool_settings::may_have_tokens(&name) && !is_explicitly_included(path) =>
            {
                let text = text::decode(&fs::read(target)?).into_owned();
                let public = tool_settings::without_tokens(&text);
                if !public.lines().eq(text.lines()) {
                    self.excluded.add(Reason::Tokens, name.clone());
                }
                self.rewritten.push((name, public));
            }
            Some(target) if target.is_file() && secrets::is_private_key(&target) && !is_explicitly_included(path) => {
                self.excluded.add(Reason::PrivateKey, name);
            }
            // A link stays one if what it leads to is sent too.
            Some(target) if walked.contains(&target) && (target.is_dir() || !secrets::is_private_key(&target)) => {
                self.files.push((name, path.to_owned()))
            }
            Some(target) => self.files.push((name, target)),
        }
        Ok(())
    }

    /// Leaves out these files and links to them, since whoever may read code may not read variables. The paths are canonical.
    pub fn without_variables(mut self, files: &BTreeSet<PathBuf>) -> Self {
        let is_one = |path: &PathBuf| {
            files.contains(path) || (path.is_symlink() && path.canonicalize().is_ok_and(|real| files.contains(&real)))
        };
        for (name, _) in self.files.extract_if(.., |(_, path)| is_one(path)) {
            self.excluded.add(Reason::Variables, name);
        }
        self
    }

    pub fn pack(&mut self) -> Result<Bundle> {
        for (name, path) in &self.files {
            File::open(path)
                .with_context(|| format!("cannot read {name}; if it is not needed, list it in {IGNORE_FILE}"))?;
        }
        let Packed { files, dropped_links } =
            Bundle::from_paths(self.files.clone(), &self.root.to_string_lossy(), &LIMITS)?;
        dropped_links.into_iter().for_each(|name| self.excluded.add(Reason::NotAFile, name));
        let manifests = self.files.iter().filter(|(_, path)| path.ends_with("package.json"));
        let manifests: String =
            manifests.filter_map(|(_, path)| Some(text::decode(&fs::read(path).ok()?).into_owned())).collect();
        let registries = tool_settings::UsersRegistries::read();
        registries.add_scopes(&manifests, &mut self.rewritten);
        if manifests.contains("ependencies") && registries.has_other_default(&self.rewritten) {
            self.excluded.add(Reason::UsersRegistry, "~/.npmrc".into());
        }
        Ok(if self.rewritten.is_empty() {
            files
        } else {
            files.merged(&Bundle::from_files(self.rewritten.clone())?)?
        })
    }
}

/// `root` and the paths below it, less hidden and ignored ones but for package managers' settings, exports, and what is
/// installed or cached there. It reads few files, so it is cheap enough to poll.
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
    let mut paths = walk.build().take(max + 1).map(|entry| Ok(entry?.into_path())).collect::<Result<Vec<_>>>()?;
    ensure!(paths.len() <= max, "{} has over {max} files; is it the right folder?", root.display());
    let settings = tool_settings::find(root)
        .into_iter()
        .filter(|path| !paths.contains(path) && !is_explicitly_ignored(root, path));
    paths.extend(settings.collect::<Vec<_>>());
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

fn is_explicitly_ignored(root: &Path, file: &Path) -> bool {
    Gitignore::new(root.join(IGNORE_FILE)).0.matched_path_or_any_parents(file, false).is_ignore()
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

pub fn read_zip(path: &Path, code_page: CodePage) -> Result<Bundle> {
    let zip = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Bundle::from_upload(&zip.into(), &LIMITS, code_page)?)
}
