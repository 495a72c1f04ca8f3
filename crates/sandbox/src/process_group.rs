//! Each job is a process group, led by its first process.

use rustix::process::{Pid, Signal, kill_process_group};

/// As a nice value: about a tenth of the usual share of a busy processor.
pub const LOW_PRIORITY: i32 = 10;

/// A sandbox's first process is in this group, and the kernel kills all the others when that one dies.
pub fn kill_group(leader: u32) {
    if let Some(leader) = Pid::from_raw(leader as i32) {
        // It fails only if the group has ended already.
        let _ = kill_process_group(leader, Signal::KILL);
    }
}
