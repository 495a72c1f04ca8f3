//! The server under faults, with seeded traffic on loopback. CI makes short runs, and `make faults` long ones.

mod clients;
mod disk;
mod functions;
mod fuzz;
mod kills;
mod orphans;
mod outages;
mod soak;
mod state;
mod tenant_removal;
pub mod traffic;

use std::{fs, path::Path, path::PathBuf};

use crate::support::*;

/// How much of something a run does: `quick` unless the variable says otherwise.
pub fn amount(variable: &str, quick: u64) -> u64 {
    std::env::var(variable).map_or(quick, |text| text.parse().unwrap())
}

/// The files in the data folder that hold users' code.
fn code_files(server: &Server) -> Vec<PathBuf> {
    let mut files = ["objects", "archives"].map(|folder| files_under(&server.data_dir().join(folder))).concat();
    files.extend(files_under(&server.data_dir().join("run")).into_iter().filter(|file| file.ends_with("main.py")));
    files
}
