//! Which paths a bundle may hold, and their normal form.

use std::collections::BTreeSet;

use fission_console_model::error::{Error, Result};

use crate::error::invalid_entry;
use crate::limits::ArchiveLimits;

/// Leaves space, within the system's 4096 bytes, for the folder that a bundle is unpacked in.
const PATH_LIMIT: usize = 1024;
const SEGMENT_LIMIT: usize = 255;

/// A relative path with `/` between plain segments, or `None` for a file manager's metadata.
pub fn normalize(name: &str) -> Result<Option<String>> {
    let segments: Vec<&str> = name.split(['/', '\\']).filter(|segment| !matches!(*segment, "" | ".")).collect();
    let path = segments.join("/");
    let has_drive = matches!(path.as_bytes(), [letter, b':', b'/', ..] if letter.is_ascii_alphabetic());
    let reason = if name.starts_with(['/', '\\']) || has_drive {
        "has an absolute path"
    } else if segments.contains(&"..") {
        "leads outside the archive"
    } else if segments.iter().any(|segment| is_os_metadata(segment)) {
        return Ok(None);
    } else if path.is_empty() {
        "has no name"
    } else if path.contains(char::is_control) {
        "has a control character in its name"
    } else if path.len() > PATH_LIMIT || segments.iter().any(|segment| segment.len() > SEGMENT_LIMIT) {
        "has too long a name"
    } else {
        return Ok(Some(path));
    };
    Err(invalid_entry(name, reason))
}

fn is_os_metadata(segment: &str) -> bool {
    segment.starts_with("._") || matches!(segment, "__MACOSX" | ".DS_Store" | "Icon\r" | "Thumbs.db" | "desktop.ini")
}

/// The folders above a path, outermost first.
pub fn parents(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

/// Every folder that the paths need. A folder sorts before those inside it.
pub fn folders(paths: &[String]) -> BTreeSet<&str> {
    paths.iter().flat_map(|path| parents(path)).collect()
}

/// Checks that sorted paths can all exist at once, in at most `limit` files and as many folders.
pub fn check_tree(paths: &[String], limit: usize) -> Result<()> {
    if paths.len() > limit {
        return Err(ArchiveLimits::too_many(limit));
    }
    if let Some(pair) = paths.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(duplicate(&pair[0]));
    }
    let mut folders = BTreeSet::new();
    for path in paths {
        for folder in parents(path).rev() {
            if !folders.insert(folder) {
                break;
            }
            if paths.binary_search_by(|other| other.as_str().cmp(folder)).is_ok() {
                return Err(invalid_entry(folder, "is both a file and a folder"));
            }
        }
        if folders.len() > limit {
            return Err(ArchiveLimits::too_many(limit));
        }
    }
    Ok(())
}

pub fn duplicate(name: &str) -> Error {
    invalid_entry(name, "appears twice")
}
