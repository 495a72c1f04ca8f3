//! `composer.json`.

use fission_console_model::Language;
use fission_console_model::error::Result;

use super::{Needs, Reads, interpreter, names, read_json};
use crate::bundle::Bundle;

pub(super) fn needs(files: &Bundle, version: &str) -> Result<Option<Needs>> {
    if files.contains("vendor/autoload.php") {
        return Ok(None);
    }
    let Some(package) = read_json(files, "composer.json")? else { return Ok(None) };
    interpreter::check(
        Language::Php,
        version,
        "composer.json",
        package["require"]["php"].as_str().unwrap_or_default(),
    )?;
    let has = |key: &str| !package[key].is_null();
    // A name without a vendor is PHP itself, or an extension.
    let has_packages = package["require"].as_object().is_some_and(|list| list.keys().any(|name| name.contains('/')));
    // Plugins read their settings from `extra`, and those may name files.
    let reads = if ["autoload", "repositories", "scripts", "extra"].into_iter().any(has) {
        Reads::All
    } else {
        Reads::Only(names(&["composer.json", "composer.lock", "auth.json"]))
    };
    Ok((has_packages || has("autoload")).then(|| Needs { reads, steps: Vec::new(), added: Vec::new() }))
}
