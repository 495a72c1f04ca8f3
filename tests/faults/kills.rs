//! `kill -9` at random moments, on each engine.

use std::{cell::Cell, time::Duration};

use futures_util::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::orphans::sweep;
use super::{traffic::Tenant, *};

/// A sweep must wait for the Lease, so not every kill has its own.
const KILLS_BETWEEN_SWEEPS: usize = 10;

/// For each kill, how long the traffic runs before it.
pub(super) fn moments(longest_ms: u64) -> Vec<Duration> {
    let mut random = StdRng::seed_from_u64(1);
    (0..amount("CONSOLE_TEST_KILLS", 5)).map(|_| Duration::from_millis(random.random_range(0..longest_ms))).collect()
}

fn tenants(server: &Server) -> Vec<Tenant> {
    let mut tenants = traffic::tenants(server, 3);
    tenants[0].large_share = 0.5;
    tenants
}

/// Kills the server in the middle of traffic, and waits for all that it had started to go with it.
async fn kill_after(moment: Duration, server: &mut Server, tenants: &mut [Tenant]) {
    traffic::step_each(tenants).await;
    let is_killed = Cell::new(false);
    let traffic = join_all(tenants.iter_mut().map(async |tenant| {
        while !is_killed.get() {
            let step = tenant.step().await;
            assert!(step.is_ok() || is_killed.get(), "before the kill: {step:?}");
        }
    }));
    let kill = async {
        tokio::time::sleep(moment).await;
        let workers = proc::descendants(server.pid());
        server.kill();
        is_killed.set(true);
        workers
    };
    let (_, workers) = tokio::join!(traffic, kill);
    eventually("its workers are gone", async || (!workers.iter().copied().any(proc::is_alive)).then_some(())).await;
}

async fn restart_and_verify(server: &mut Server, tenants: &mut [Tenant]) {
    server.restart().await;
    join_all(tenants.iter_mut().map(Tenant::verify)).await;
    join_all(tenants.iter().map(Tenant::verify_audit)).await;
    join_all(tenants.iter().map(Tenant::verify_usage)).await;
}

#[test]
async fn what_was_acknowledged_is_there_and_nothing_else_is_left() {
    needs!(OwnServer, LocalEngine);
    let mut server = Server::builder().start().await;
    let (mut tenants, moments) = (tenants(&server), moments(300));
    for moment in &moments {
        kill_after(*moment, &mut server, &mut tenants).await;
        restart_and_verify(&mut server, &mut tenants).await;
        for tenant in &tenants {
            assert!(tenant.is_counted_right().await, "{:?} for {:?}", tenant.user.usage().await, tenant.functions());
        }
    }
    join_all(tenants.iter_mut().map(Tenant::delete_all)).await;
    until_none("code is left on disk", async || code_files(&server)).await;
    println!("{} kills: {}", moments.len(), traffic::tally(&tenants));
}

#[test]
async fn on_fission_what_was_acknowledged_is_there_and_the_sweep_deletes_the_rest() {
    needs!(OwnServer, FissionEngine);
    let cluster = fission::exclusive().await;
    // This server never sweeps. But a create that was cut short would hold its name for as long as it is young.
    let mut server = cluster.server().flag("--orphan-age", "1ms").start().await;
    let (mut tenants, moments) = (tenants(&server), moments(1000));
    let mut swept = 0;
    for batch in moments.chunks(KILLS_BETWEEN_SWEEPS) {
        for moment in batch {
            kill_after(*moment, &mut server, &mut tenants).await;
            restart_and_verify(&mut server, &mut tenants).await;
        }
        server.kill();
        swept += sweep(&cluster, &tenants).await;
        restart_and_verify(&mut server, &mut tenants).await;
    }
    join_all(tenants.iter_mut().map(Tenant::delete_all)).await;
    server.kill();
    sweep(&cluster, &tenants).await;
    let tally = traffic::tally(&tenants);
    println!("{} kills: {tally}, {swept} orphans swept", moments.len());
}
