//! Gives freed memory back to the system. glibc would keep the peak of the start, and of every burst, for good.

use std::time::Duration;

const EVERY: Duration = Duration::from_secs(2);

pub async fn trim_for_ever() {
    loop {
        tokio::time::sleep(EVERY).await;
        crate::sandbox::trim_heap();
    }
}
