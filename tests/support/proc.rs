//! A process's memory, descriptors and descendants, from `/proc`.

use procfs::process::{Process, Stat, all_processes};

/// `VmRSS`, `VmHWM` or `RssAnon`. `None` once the process has ended.
pub fn memory_mb(pid: u32, field: &str) -> Option<u64> {
    let status = process(pid)?.status().ok()?;
    let kilobytes = match field {
        "VmRSS" => status.vmrss,
        "VmHWM" => status.vmhwm,
        "RssAnon" => status.rssanon,
        _ => panic!("unknown field {field}"),
    };
    Some(kilobytes?.div_ceil(1024))
}

pub fn descriptors(pid: u32) -> usize {
    process(pid).expect("the process runs").fd_count().unwrap()
}

pub fn is_alive(pid: u32) -> bool {
    stat(pid).is_some_and(|stat| stat.state != 'Z')
}

pub fn descendants(ancestor: u32) -> Vec<u32> {
    let parent = |pid: &u32| Some(stat(*pid)?.ppid as u32);
    let pids = all_processes().unwrap().flatten().map(|process| process.pid as u32);
    pids.filter(|pid| std::iter::successors(parent(pid), parent).any(|pid| pid == ancestor)).collect()
}

/// How many processes on this machine have `word` in their command line.
pub fn processes_with(word: &str) -> usize {
    let commands = all_processes().unwrap().flatten().flat_map(|process| process.cmdline());
    commands.filter(|arguments| arguments.iter().any(|argument| argument.contains(word))).count()
}

fn process(pid: u32) -> Option<Process> {
    Process::new(pid as i32).ok()
}

fn stat(pid: u32) -> Option<Stat> {
    process(pid)?.stat().ok()
}
