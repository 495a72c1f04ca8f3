//! How long a run is. `--quick` shows that everything starts and answers; its figures mean nothing.

pub fn is_quick() -> bool {
    std::env::args().any(|argument| argument == "--quick")
}

/// A count of rounds or of seconds, which is one in a quick run.
pub fn rounds(full: u32) -> u32 {
    if is_quick() { 1 } else { full }
}

/// A count of connections, events or megabytes, which is a tenth in a quick run.
pub fn size(full: u32) -> u32 {
    if is_quick() { full.div_ceil(10) } else { full }
}
