//! Returns freed memory to the system. glibc would otherwise keep the peak of every burst.

use std::time::Duration;

const TRIM_INTERVAL: Duration = Duration::from_secs(2);

pub async fn trim_periodically() {
    loop {
        tokio::time::sleep(TRIM_INTERVAL).await;
        crate::sandbox::trim_heap();
    }
}
