//! Runs untrusted programs: bubblewrap, resource limits and the network. `docs/sandbox.md` says what is promised.
//!
//! A [`Job`] says what to run and what it may see. [`Sandbox::spawn`] prepares the new process and drops root,
//! bubblewrap builds the jail, and dropping the [`Process`] kills its whole tree.
//!
//! It knows nothing of functions, languages or the server's flags. All of the project's `unsafe` is here.

mod background;
mod cgroup;
pub mod connections;
mod firewall;
pub mod folders;
mod heap;
mod jail;
mod job;
mod launch;
mod loopback;
mod memory;
mod network;
#[cfg(target_os = "linux")]
mod own_cgroup;
mod process;
mod process_group;
mod process_table;
mod sandbox;
#[cfg(target_os = "linux")]
mod seccomp;

pub use firewall::Firewall;
pub use heap::trim_heap_periodically;
pub use jail::JailOptions;
pub use job::{Job, ProcessLimits, Role};
pub use network::Network;
pub use process::Process;
pub use sandbox::Sandbox;
