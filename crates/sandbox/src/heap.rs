//! Returns freed memory to the system. glibc would otherwise keep the peak of every burst.

use std::time::Duration;

const TRIM_INTERVAL: Duration = Duration::from_secs(2);

pub async fn trim_heap_periodically() {
    loop {
        tokio::time::sleep(TRIM_INTERVAL).await;
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        #[expect(unsafe_code)]
        // SAFETY: it takes no pointer, and locks the allocator as `free` does.
        unsafe {
            libc::malloc_trim(0)
        };
    }
}
