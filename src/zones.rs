//! The machine's time zone data, which is used when it is newer than the bundled data.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::model::BUNDLED_ZONES_VERSION;

/// A zone's TZif file. It is read each time, so an update of the data needs no restart.
pub fn read(name: &str) -> Option<Vec<u8>> {
    fs::read(newer_data()?.0.join(name)).ok()
}

/// The version of the zone data in use, and where it is from.
pub fn version() -> String {
    match newer_data() {
        Some((_, version)) => format!("{version}, from this machine"),
        None => format!("{BUNDLED_ZONES_VERSION}, built in"),
    }
}

/// The folder and the version of the machine's data, if that is the newer.
fn newer_data() -> Option<(PathBuf, String)> {
    let named = std::env::var_os("TZDIR").filter(|folder| !folder.is_empty());
    let folder = named.map_or_else(|| "/usr/share/zoneinfo".into(), PathBuf::from);
    // Linux has the first, and macOS the second.
    let version = ["tzdata.zi", "+VERSION"].into_iter().find_map(|file| version_in(&folder.join(file)))?;
    (version.as_str() > BUNDLED_ZONES_VERSION).then_some((folder, version))
}

fn version_in(file: &Path) -> Option<String> {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]{4}[a-z]+").expect("the pattern is fixed"));
    let first_line = BufReader::new(File::open(file).ok()?).lines().next()?.ok()?;
    Some(VERSION.find(&first_line)?.as_str().into())
}
