//! What `/proc` tells of a process.

use std::fs;

/// A line of its `status` that is in kilobytes, such as `VmRSS`. `None` once it has ended.
pub fn memory_mb(pid: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()?.div_ceil(1024))
}

pub fn descriptors(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

pub fn is_alive(pid: u32) -> bool {
    state_and_parent(pid).is_some_and(|(state, _)| state != "Z")
}

pub fn descendants(ancestor: u32) -> Vec<u32> {
    let parent = |pid: &u32| Some(state_and_parent(*pid)?.1);
    pids().filter(|pid| std::iter::successors(parent(pid), parent).any(|pid| pid == ancestor)).collect()
}

/// How many processes on this machine have `word` in their command line.
pub fn processes_with(word: &str) -> usize {
    let commands = pids().flat_map(|pid| fs::read(format!("/proc/{pid}/cmdline")));
    commands.filter(|command| String::from_utf8_lossy(command).contains(word)).count()
}

fn pids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn state_and_parent(pid: u32) -> Option<(String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.into(), fields.next()?.parse().ok()?))
}
