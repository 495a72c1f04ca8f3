//! The allocator's one call that needs `unsafe`.

/// Returns freed memory to the system, which glibc would otherwise keep.
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code)]
    // SAFETY: it takes no pointer, and locks the allocator as `free` does.
    unsafe {
        libc::malloc_trim(0)
    };
}
