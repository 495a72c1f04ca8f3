//! What a new process does to itself between `fork` and `exec`.
//!
//! The child of a threaded server may only make system calls: a lock or an allocation could hang it. So [`Launch`]
//! prepares every value beforehand.

#![allow(unsafe_code)]

mod errno;
#[cfg(target_os = "linux")]
mod linux;
mod plan;
mod spawn;

pub use plan::Launch;
