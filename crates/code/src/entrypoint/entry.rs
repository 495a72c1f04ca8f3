//! A resolved entrypoint.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// A path in the bundle.
    pub file: String,
    /// Empty for Node's default export, and for a PHP file that runs as a script.
    pub symbol: String,
    /// A Node entrypoint that spells out both its file and its export. A bare word may mean the default export.
    pub named_export: bool,
}

impl Entry {
    pub fn new(file: impl Into<String>, symbol: &str) -> Self {
        Self { file: file.into(), symbol: symbol.into(), named_export: false }
    }
}
