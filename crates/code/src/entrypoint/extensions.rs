//! Source files with an upper-case extension, such as `MAIN.PY`, which Python, Go and Ruby do not load.

use std::collections::HashSet;

use fission_console_model::Language;
use fission_console_model::error::Result;
use regex::bytes::Regex;

use super::search::read_text;
use crate::{bundle::Bundle, names};

/// The bundle with the extensions of these languages' files in lower case.
///
/// A file keeps its name if the new one is taken, or if other source spells the name out, as in `require 'DB.PHP'`.
pub fn with_lower_case_extensions(languages: &[Language], bundle: Bundle) -> Result<Bundle> {
    let is_wanted = |name: &str| Language::of_file(name).is_some_and(|language| languages.contains(&language));
    let lowered = |name: &String| (name.clone(), Language::lower_case_extension(name));
    let (mut renames, sources): (Vec<_>, Vec<_>) =
        bundle.names().iter().map(lowered).filter(|(_, new)| is_wanted(new)).partition(|(old, new)| old != new);
    if renames.is_empty() {
        return Ok(bundle);
    }
    let readers: Vec<String> = sources.iter().chain(&renames).map(|(old, _)| old.clone()).collect();
    let base_names = renames.iter().map(|(old, _)| regex::escape(base_name(old)));
    // Only thousands of such files make a pattern too large, and they are left as they are.
    let Ok(mentions) = Regex::new(&base_names.collect::<Vec<_>>().join("|")) else { return Ok(bundle) };
    let mut mentioned = HashSet::new();
    for reader in &readers {
        let text = read_text(&bundle, reader).unwrap_or_default();
        let found = mentions.find_iter(text.as_bytes()).map(|found| found.as_bytes());
        mentioned.extend(found.filter(|name| !reader.as_bytes().ends_with(name)).map(<[u8]>::to_vec));
    }
    let mut taken: HashSet<String> = bundle.names().iter().cloned().collect();
    taken.extend(names::folders(bundle.names()).into_iter().map(String::from));
    renames.retain(|(old, new)| !mentioned.contains(base_name(old).as_bytes()) && taken.insert(new.clone()));
    bundle.renamed(&renames.into_iter().collect())
}

fn base_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}
