//! Path parameters. They are read by name, since `{ns}` may come before them.

use serde::Deserialize;

/// A path's `{name}`, which may also be an id.
#[derive(Deserialize)]
pub struct NamePath {
    pub name: String,
}

/// A function's name, and one of its versions, triggers or calls.
#[derive(Deserialize)]
pub struct ChildPath {
    pub name: String,
    #[serde(alias = "version")]
    pub id: String,
}
