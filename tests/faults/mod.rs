//! The server under faults, with seeded traffic on loopback. CI makes short runs, and `make faults` long ones.

mod clients;
mod disk;
mod fuzz;
mod kills;
mod outages;
mod soak;
mod traffic;

use std::{fs, path::Path, path::PathBuf};

use crate::support::*;

/// How much of something a run does: `quick` unless the variable says otherwise.
fn amount(variable: &str, quick: u64) -> u64 {
    std::env::var(variable).map_or(quick, |text| text.parse().unwrap())
}

/// A line of `/proc/PID/status` that is in kilobytes, such as `VmRSS`.
fn memory_mb(server: &Server, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
}

fn descriptors(server: &Server) -> usize {
    fs::read_dir(format!("/proc/{}/fd", server.pid())).unwrap().count()
}

/// A process's state and parent.
fn stat(pid: u32) -> Option<(String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.into(), fields.next()?.parse().ok()?))
}

fn descendants(server: &Server) -> Vec<u32> {
    let pids = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let ancestors = |pid: u32| std::iter::successors(stat(pid), |(_, parent)| stat(*parent)).map(|(_, parent)| parent);
    pids.filter(|pid| ancestors(*pid).any(|ancestor| ancestor == server.pid())).collect()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let within = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_under(&entry.path()),
        _ => vec![entry.path()],
    };
    entries.flat_map(within).collect()
}

/// The files in the data folder that hold users' code.
fn code_files(server: &Server) -> Vec<PathBuf> {
    let mut files = ["objects", "archives"].map(|folder| files_under(&server.data_dir().join(folder))).concat();
    files.extend(files_under(&server.data_dir().join("run")).into_iter().filter(|file| file.ends_with("main.py")));
    files
}
