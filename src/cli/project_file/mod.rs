//! `console.toml`: the functions of a repository, which `deploy` makes the server match. `docs/teams.md` describes it.
//!
//! `syntax` parses it, `wanted` works out an environment's functions, `plan` compares those with the server's, and
//! `apply` makes the changes. No state is kept on this machine: each function carries its own `record`.

mod apply;
mod code;
mod env_file;
mod plan;
mod record;
mod syntax;
mod wanted;

use std::path::{Path, PathBuf};

pub use apply::{Action, Outcome};
pub use code::{Code, Source};
pub use plan::{Options, Plan, secret_from_environment};
pub use record::Record;
pub use syntax::ProjectFile;
pub use wanted::Wanted;

pub const FILE_NAME: &str = "console.toml";

/// The project file that `path` is, or has at its top.
pub fn find(path: &Path) -> Option<PathBuf> {
    let file = if path.is_dir() { path.join(FILE_NAME) } else { path.into() };
    (file.ends_with(FILE_NAME) && file.exists()).then(|| file.strip_prefix(".").unwrap_or(&file).into())
}
