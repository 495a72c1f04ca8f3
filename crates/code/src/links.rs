//! Symbolic links. A bundle's own lead nowhere outside it, however they are chained.

use fission_console_model::error::Result;

use crate::error::invalid_entry;
use crate::names;

/// The system's limit on a link's target.
pub const TARGET_LIMIT: u64 = 4095;

/// The path in the bundle that the link `name` points to, which is empty for the top. `None` if it leads out.
pub fn resolve(name: &str, target: &str) -> Option<String> {
    if target.is_empty() || target.starts_with('/') || target.contains(char::is_control) {
        return None;
    }
    let mut path: Vec<_> = name.split('/').collect();
    path.pop();
    for segment in target.split('/').filter(|segment| !matches!(*segment, "" | ".")) {
        if segment == ".." {
            path.pop()?;
        } else {
            path.push(segment);
        }
    }
    Some(path.join("/"))
}

/// The target with `..` only at its start, where it climbs real folders. After another link it could climb out.
pub fn normalize(name: &str, target: &str) -> Result<String> {
    let path = resolve(name, target);
    Ok(relative(name, &path.ok_or_else(|| invalid_entry(name, "is a link that leads outside the archive"))?))
}

/// The same for a link that a build made, which may name its project by the absolute path `root`.
pub fn from_build(name: &str, target: &str, root: &str) -> Option<String> {
    match target.strip_prefix(root).filter(|rest| rest.starts_with('/')) {
        Some(rest) => resolve("", &format!(".{rest}")),
        None => resolve(name, target),
    }
    .map(|path| relative(name, &path))
}

fn relative(name: &str, path: &str) -> String {
    let folders: Vec<_> = names::parents(name).map(|folder| folder.rsplit('/').next().unwrap_or(folder)).collect();
    let path: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let shared = folders.iter().zip(&path).take_while(|(a, b)| a == b).count();
    let segments = [&vec![".."; folders.len() - shared], &path[shared..]].concat();
    if segments.is_empty() { ".".into() } else { segments.join("/") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_kept_only_inside_and_in_one_form() {
        for (name, target, expected) in [
            ("a/b/link", "../c/./d", Some("../c/d")),
            ("a/link", "../a/b", Some("b")),
            ("a/link", "other/..", Some(".")),
            ("a/link", "..", Some("..")),
            ("a/link", "/build/project/c", Some("../c")),
            ("a/link", "/build/project/../c", None),
            ("a/link", "/build/project2/c", None),
            ("a/link", "../../a", None),
            ("link", "a/../..", None),
            ("link", "", None),
        ] {
            assert_eq!(from_build(name, target, "/build/project").as_deref(), expected, "{name} -> {target}");
        }
    }
}
