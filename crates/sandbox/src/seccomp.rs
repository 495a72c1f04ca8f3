//! System calls that fail with ENOSYS in a job. Programs that can use them fall back on older ones.

use anyhow::Result;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

const DENIED: &[libc::c_long] = &[
    // Memory that no process is charged for.
    libc::SYS_memfd_create,
    libc::SYS_memfd_secret,
    libc::SYS_msgget,
    libc::SYS_semget,
    libc::SYS_shmget,
    // Keyrings, which namespaces do not keep apart.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // Large parts of the kernel that a job has no use for.
    libc::SYS_bpf,
    libc::SYS_io_uring_setup,
    libc::SYS_perf_event_open,
    libc::SYS_process_vm_writev,
    libc::SYS_ptrace,
    libc::SYS_syslog,
    libc::SYS_userfaultfd,
];
/// On x86-64, the same calls can have a second number, with this bit set.
const X32: libc::c_long = 0x4000_0000;

/// The program, as bubblewrap's `--seccomp` reads it.
pub fn filter() -> Result<Vec<u8>> {
    let rules = DENIED.iter().flat_map(|call| [*call, call | X32]).map(|call| (call, Vec::new())).collect();
    let denial = SeccompAction::Errno(libc::ENOSYS as u32);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, denial, std::env::consts::ARCH.try_into()?)?;
    let steps = BpfProgram::try_from(filter)?.into_iter();
    Ok(steps
        .flat_map(|step| [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat())
        .collect())
}
