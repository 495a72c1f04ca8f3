//! What each part tells `/status` and `doctor` of its dependencies.

/// One line of `/status`, which anyone may read.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
pub struct Check {
    pub name: String,
    pub ok: bool,
    /// What was found, or what is wrong and how to fix it.
    pub detail: String,
}

impl Check {
    pub fn new(name: &str, found: Result<impl ToString, impl ToString>) -> Self {
        let ok = found.is_ok();
        Self { name: name.into(), ok, detail: found.map_or_else(|fault| fault.to_string(), |found| found.to_string()) }
    }
}
