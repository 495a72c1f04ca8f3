//! Asking Git about a folder. Git need not be installed.

use std::path::Path;
use std::process::{Command, Stdio};

/// So that the whole message is well within the API's limit.
const MAX_SUBJECT: usize = 200;

/// The commit that is checked out, with its subject, and whether `path` has changed since.
pub fn describe_commit(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    let folder = if path.is_dir() { &path } else { path.parent()? };
    let commit = git(folder, &["log", "-1", "--no-show-signature", "--format=%h %s"])?;
    let changes = git(folder, &["--no-optional-locks", "status", "--porcelain", "--", path.to_str()?])?;
    let commit: String = commit.chars().take(MAX_SUBJECT).collect();
    Some(if changes.is_empty() { commit } else { format!("{commit} (with uncommitted changes)") })
}

pub fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    // In a hook these name the hook's repository, whatever the folder.
    output(Command::new("git").env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").arg("-C").arg(folder).args(arguments))
}

/// `None` if the program fails, or is not installed.
pub fn output(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim_end().into())
}
