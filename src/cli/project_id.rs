//! Which project a path belongs to, so that `deploy` can tell its own function from another of the same name.
//!
//! An id has space-separated parts: `remote:DIGEST` for the path within a Git remote, and `folder:DIGEST` for its
//! places on this machine. The server keeps it in the function's `project`, and so sees no URL and no path.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};
use url::Url;

use super::git::{git, output};

const REMOTE: &str = "remote:";
const FOLDER: &str = "folder:";
/// How far a clone of a local clone is followed. Two repositories may name each other.
const MAX_CLONE_DEPTH: usize = 4;

pub struct ProjectId(BTreeSet<String>);

impl ProjectId {
    /// `path` is absolute, and need not exist, as long as its parent does.
    pub fn of(path: &Path) -> Self {
        let machine = output(Command::new("uname").arg("-n")).unwrap_or_default();
        let folder_part = |path: &Path| {
            let path: PathBuf = path.components().collect();
            part(FOLDER, &format!("{machine}:{}", path.display()))
        };
        let mut parts = BTreeSet::from([folder_part(path)]);
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        let Some(mut repository) = git(folder, &["rev-parse", "--show-toplevel"]).map(PathBuf::from) else {
            return Self(parts);
        };
        let within = path.strip_prefix(&repository).unwrap_or(path);
        for _ in 0..MAX_CLONE_DEPTH {
            parts.extend(main_folder(&repository).map(|main| folder_part(&main.join(within))));
            match remote(&repository) {
                Some(Remote::Local(source)) => repository.push(source),
                Some(Remote::Hosted(address)) => {
                    parts.insert(part(REMOTE, &format!("{address}:{}", within.display())));
                    break;
                }
                None => break,
            }
        }
        Self(parts)
    }

    /// The part for its Git remote, which every checkout has alike.
    pub fn remote(&self) -> Option<String> {
        self.0.iter().find(|part| part.starts_with(REMOTE)).cloned()
    }

    /// Where both have a remote, it alone decides: CI checks out one repository after another in the same folder.
    pub fn matches(&self, stored: &str) -> bool {
        let have_remotes = stored.contains(REMOTE) && self.remote().is_some();
        stored.split(' ').any(|part| self.0.contains(part) && (part.starts_with(REMOTE) || !have_remotes))
    }
}

impl fmt::Display for ProjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(String::as_str).collect::<Vec<_>>().join(" "))
    }
}

fn part(kind: &str, text: &str) -> String {
    format!("{kind}{}", hex::encode(&Sha256::digest(text)[..12]))
}

enum Remote {
    /// The host and the path, which are the same over SSH and HTTPS, and hold no credential.
    Hosted(String),
    Local(PathBuf),
}

/// `origin`, or else the first.
fn remote(repository: &Path) -> Option<Remote> {
    let names = git(repository, &["remote"])?;
    let name = names.lines().find(|name| *name == "origin").or(names.lines().next())?;
    let address = git(repository, &["remote", "get-url", "--", name])?;
    let url = match address.split_once(':') {
        Some((_, rest)) if rest.starts_with("//") => Url::parse(&address).ok()?,
        Some((host, path)) if !host.contains('/') => Url::parse(&format!("ssh://{host}/{path}")).ok()?,
        _ => return Some(Remote::Local(address.into())),
    };
    if url.scheme() == "file" {
        return url.to_file_path().ok().map(Remote::Local);
    }
    let path = url.path().trim_matches('/').trim_end_matches(".git");
    Some(Remote::Hosted(format!("{}/{path}", url.host_str()?).to_lowercase()))
}

/// The same for all of a repository's worktrees.
fn main_folder(repository: &Path) -> Option<PathBuf> {
    let mut folder = repository.join(git(repository, &["rev-parse", "--git-common-dir"])?).canonicalize().ok()?;
    if folder.ends_with(".git") {
        folder.pop();
    }
    Some(folder)
}
