//! `kill -9` at random moments. `cluster::outages` does the same to the Fission engine.

use std::time::Duration;

use futures_util::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

#[tokio::test]
async fn what_was_acknowledged_is_there_and_nothing_else_is_left() {
    needs!(OwnServer, LocalEngine);
    let mut server = Server::builder().start().await;
    let (mut tenants, mut random) = (traffic::tenants(&server, 3), StdRng::seed_from_u64(1));
    let kills = amount("CONSOLE_TEST_KILLS", 5);
    for _ in 0..kills {
        join_all(tenants.iter_mut().map(traffic::Tenant::step)).await;
        let traffic = join_all(tenants.iter_mut().map(async |tenant| while tenant.step().await {}));
        let kill = async {
            tokio::time::sleep(Duration::from_millis(random.random_range(0..300))).await;
            let workers = descendants(&server);
            server.kill();
            workers
        };
        let (_, workers) = tokio::join!(traffic, kill);
        let is_gone = |pid: &u32| stat(*pid).is_none_or(|(state, _)| state == "Z");
        eventually("its workers are gone", async || workers.iter().all(is_gone).then_some(())).await;

        server.restart().await;
        for tenant in &mut tenants {
            tenant.verify().await;
            let count = tenant.functions();
            assert_eq!(tenant.user.usage().await, [count, count, count, 0]);
        }
    }
    join_all(tenants.iter_mut().map(traffic::Tenant::delete_all)).await;
    eventually("no code is left on disk", async || code_files(&server).is_empty().then_some(())).await;
    println!("{kills} kills: {}", traffic::tally(&tenants));
}
