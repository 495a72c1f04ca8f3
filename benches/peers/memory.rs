//! The memory of a server with all its processes.

use std::collections::HashMap;

use procfs::process::Process;

use crate::support::proc::descendants;

/// Resident megabytes. The files that processes of one program map are counted once, as the machine holds them once.
pub fn in_all_mb(pid: u32) -> f64 {
    let (mut own_kb, mut files_kb) = (0, HashMap::new());
    let processes = descendants(pid).into_iter().chain([pid]).flat_map(|pid| Process::new(pid as i32));
    for status in processes.flat_map(|process| process.status()) {
        own_kb += status.rssanon.unwrap_or(0) + status.rssshmem.unwrap_or(0);
        let most = files_kb.entry(status.name).or_default();
        *most = status.rssfile.unwrap_or(0).max(*most);
    }
    (own_kb + files_kb.values().sum::<u64>()) as f64 / 1024.0
}
