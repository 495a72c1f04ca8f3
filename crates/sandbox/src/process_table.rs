//! Reads processes and their memory from `/proc`. On systems other than Linux it finds none.

use std::collections::{HashMap, HashSet};

#[cfg(target_os = "linux")]
use procfs::{ProcError, WithCurrentSystemInfo, process::Process};

pub struct ProcessInfo {
    pub parent: u32,
    /// In bytes.
    pub resident: u64,
    pub faults: u64,
}

/// The size of each piece of shared anonymous memory, by its inode.
pub type SharedMemory = HashMap<u64, u64>;

/// The processes that may descend from this one. `unrelated` caches those that do not, so they are read only once.
#[cfg(target_os = "linux")]
pub fn descendants(unrelated: &mut HashSet<u32>) -> HashMap<u32, ProcessInfo> {
    let (cached, own_id, mut found) = (std::mem::take(unrelated), std::process::id(), HashMap::new());
    let processes = procfs::process::all_processes().into_iter().flatten().flatten();
    for process in processes.filter(|process| process.pid as u32 != own_id) {
        let id = process.pid as u32;
        if cached.contains(&id) {
            unrelated.insert(id);
        } else if let Ok(stat) = process.stat() {
            let parent = stat.ppid as u32;
            if parent == 0 || cached.contains(&parent) || unrelated.contains(&parent) {
                unrelated.insert(id);
            } else {
                found.insert(
                    id,
                    ProcessInfo { parent, resident: stat.rss_bytes().get(), faults: stat.minflt + stat.majflt },
                );
            }
        }
    }
    found
}

/// A process's share (PSS) of the memory that no file backs, in bytes. 0 if it has exited, `None` if it is unreadable.
#[cfg(target_os = "linux")]
pub fn proportional_memory(id: u32) -> Option<u64> {
    let rollup = match Process::new(id as i32).and_then(|process| process.smaps_rollup()) {
        Ok(rollup) => rollup.memory_map_rollup,
        Err(ProcError::PermissionDenied(_)) => return None,
        Err(_) => return Some(0),
    };
    let fields = &rollup.iter().next()?.extension.map;
    ["Pss_Anon", "Pss_Shmem", "SwapPss"].into_iter().map(|name| fields.get(name)).sum()
}

#[cfg(target_os = "linux")]
pub fn shared_memory(id: u32) -> SharedMemory {
    let (maps, mut found) = (std::fs::read(format!("/proc/{id}/maps")).unwrap_or_default(), SharedMemory::new());
    let parse = |line: &str| {
        let [range, _, offset, _, inode, name, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let ((start, end), hex) = (range.split_once('-')?, |text| u64::from_str_radix(text, 16).ok());
        let is_anonymous = name == "/dev/zero" || name.starts_with("[anon_shmem:");
        let (start, end) = (hex(start).filter(|_| is_anonymous)?, hex(end)?);
        // The kernel tells a piece's whole size only to a privileged process. Others see how far it is mapped.
        let whole = std::fs::metadata(format!("/proc/{id}/map_files/{start:x}-{end:x}")).map_or(0, |file| file.len());
        Some((inode.parse().ok()?, whole.max(hex(offset)?.saturating_add(end - start))))
    };
    // Parsing every line, as procfs does, costs several times as much.
    for (inode, end) in String::from_utf8_lossy(&maps).lines().filter(|line| line.contains("s ")).filter_map(parse) {
        let size = found.entry(inode).or_default();
        *size = end.max(*size);
    }
    found
}

#[cfg(not(target_os = "linux"))]
pub fn shared_memory(_: u32) -> SharedMemory {
    SharedMemory::new()
}

#[cfg(not(target_os = "linux"))]
pub fn descendants(_: &mut HashSet<u32>) -> HashMap<u32, ProcessInfo> {
    HashMap::new()
}

#[cfg(not(target_os = "linux"))]
pub fn proportional_memory(_: u32) -> Option<u64> {
    None
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_child_is_found_with_its_parent_and_memory() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        assert_eq!(descendants(&mut HashSet::new())[&child.id()].parent, std::process::id());
        assert!(proportional_memory(std::process::id()) > Some(4096));
        child.wait().unwrap();
        assert_eq!(proportional_memory(child.id()), Some(0));
    }
}
