//! After a long mixed load, the server is as it was before.

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::*;

#[derive(Debug)]
struct Footprint {
    memory_mb: u64,
    descriptors: usize,
    disk_kb: u64,
}

#[test]
async fn memory_descriptors_processes_and_disk_return_to_their_baseline() {
    needs!(OwnServer, LocalEngine);
    // Prewarmed workers wait ten minutes for a function, which would hide one that was left behind.
    let server = Server::builder().flag("--worker-idle", "1s").flag("--blank-workers", "0").start().await;
    let mut tenants = traffic::tenants(&server, 4);
    let seconds = amount("CONSOLE_TEST_SOAK_SECONDS", 4);
    // Caches, connection pools and the databases' logs reach their sizes first.
    let before = load_and_rest(&server, &mut tenants, seconds.div_ceil(10)).await;
    let after = load_and_rest(&server, &mut tenants, seconds).await;
    let report = format!("{seconds} s, {}: from {before:?} to {after:?}", traffic::tally(&tenants));
    assert!(after.memory_mb <= before.memory_mb + 24, "{report}");
    assert!(after.descriptors <= before.descriptors + 24, "{report}");
    assert!(after.disk_kb <= before.disk_kb + 12 * 1024, "{report}");
    println!("{report}");
}

async fn load_and_rest(server: &Server, tenants: &mut [traffic::Tenant], seconds: u64) -> Footprint {
    let end = Instant::now() + Duration::from_secs(seconds);
    join_all(tenants.iter_mut().map(async |tenant| {
        while Instant::now() < end {
            tenant.step().await.unwrap();
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        tenant.verify().await;
        tenant.delete_all().await;
    }))
    .await;
    let is_at_rest = || proc::descendants(server.pid()).is_empty() && code_files(server).is_empty();
    eventually_within(Duration::from_secs(180), "no worker and no code is left", async || is_at_rest().then_some(()))
        .await;
    let disk: u64 = files_under(&server.data_dir()).iter().flat_map(fs::metadata).map(|file| file.len()).sum();
    Footprint {
        memory_mb: server.memory_mb("RssAnon"),
        descriptors: proc::descriptors(server.pid()),
        disk_kb: disk / 1024,
    }
}
