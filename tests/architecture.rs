//! The imports between the modules of `src/`, as `docs/architecture.md` draws them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// A module may import only those after it, so there can be no circle.
const LAYERS: &str = "cli server backup settings http wire service engine records images translate sql origin auth \
    descriptors heap metrics outbound status trace zones";
/// The names under which `src/lib.rs` imports the workspace's crates.
const CRATES: [&str; 7] = ["agent", "code", "error", "lint", "model", "sandbox", "supervisor"];

fn source_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Each path that leaves a top-level module, as the file that has it and the names in it.
fn imports(module: &str) -> Vec<(PathBuf, Vec<String>)> {
    let (root, name) = (source_root(), Regex::new(r"\w+").unwrap());
    let path = Regex::new(r"\b(crate::|(?:super::)+)((?:\w+::)*(?:\w+|\{[^;]*\}))").unwrap();
    let files = ignore::Walk::new(root.join(module)).flatten().map(ignore::DirEntry::into_path);
    let mut found = Vec::new();
    for file in files.chain([root.join(format!("{module}.rs"))]) {
        if !file.is_file() || file.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let text = fs::read_to_string(&file).unwrap();
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let depth = file.strip_prefix(&root).unwrap().iter().filter(|part| *part != "mod.rs").count();
        for import in path.captures_iter(text) {
            if &import[1] == "crate::" || import[1].matches("super").count() >= depth {
                let names = |text: &str| name.find_iter(text).map(|name| name.as_str().to_owned()).collect();
                found.extend(split_group(&import[2]).into_iter().map(|item| (file.clone(), names(item))));
            }
        }
    }
    found
}

/// `{a::{b, c}, d}` gives `a::{b, c}` and `d`.
fn split_group(path: &str) -> Vec<&str> {
    let mut depth = 0;
    let items = path.strip_prefix('{').unwrap_or(path).split(|character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ',' && depth == 0
    });
    items.filter(|item| item.contains(char::is_alphabetic)).collect()
}

#[test]
fn modules_import_only_those_below_them() {
    let layers: Vec<_> = LAYERS.split_whitespace().collect();
    let lib = fs::read_to_string(source_root().join("lib.rs")).unwrap();
    let declared: BTreeSet<_> = lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    assert_eq!(declared, layers.iter().copied().collect(), "every module needs a place in LAYERS");

    for (position, module) in layers.iter().enumerate() {
        for (file, names) in imports(module) {
            let target = names[0].as_str();
            let is_allowed = layers[position..].contains(&target) || CRATES.contains(&target);
            assert!(is_allowed, "{} imports {target}, which is above {module}", file.display());
        }
    }
}

#[test]
fn http_takes_only_data_types_from_below_the_service() {
    let mut below = imports("http");
    below.retain(|(_, names)| ["engine", "records", "translate", "sql"].contains(&names[0].as_str()));
    assert!(!below.is_empty(), "the imports of http were not found");
    for (file, names) in below {
        let is_data_type = |name: &String| {
            name.starts_with(char::is_uppercase) && !["Engine", "Records", "Database"].contains(&name.as_str())
        };
        let is_allowed = names.len() > 1 && names[1..].iter().all(is_data_type);
        assert!(is_allowed, "{} imports {names:?}; go through the service", file.display());
    }
}
