//! Gives freed memory back to the system. glibc would keep the peak of the start, and of every burst, for good.

use std::time::Duration;

const EVERY: Duration = Duration::from_secs(2);

pub async fn trim_for_ever() {
    loop {
        tokio::time::sleep(EVERY).await;
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        #[expect(unsafe_code)]
        // SAFETY: it takes no pointer, and locks the allocator as `free` does.
        unsafe {
            libc::malloc_trim(0)
        };
    }
}
