//! Who gets how many workers.

use std::collections::HashSet;
use std::time::Instant;

use futures_util::future::join_all;

use super::*;

/// Answers with a name for its process, after sleeping for as many seconds as the body says.
const HANDLER: &str = "import time, uuid
NAME = uuid.uuid4().hex
def main(event, context):
    time.sleep(event['sleep'])
    return NAME";

async fn rig(flags: &str) -> Rig {
    Rig::start(flags, HANDLER).await
}

impl Rig {
    async fn run(&self, login: &str, name: &str, seconds: f32) -> Result<Option<Run>> {
        self.send(login, name, json!({"sleep": seconds})).await
    }

    /// The name of the worker that answered.
    async fn call(&self, login: &str, name: &str, seconds: f32) -> Bytes {
        self.run(login, name, seconds).await.unwrap().unwrap().body
    }

    fn workers(&self, login: &str) -> u64 {
        self.runner.usage(Tenant::demo(login).namespace()).0
    }

    async fn until_workers(&self, login: &str, count: u64) {
        let start = Instant::now();
        while self.workers(login) != count {
            assert!(start.elapsed() < Duration::from_secs(60), "{login} has {} workers", self.workers(login));
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Always has more calls than any test has workers.
    async fn flood(&self, login: &str, name: &str) {
        join_all((0..8).map(|_| async {
            loop {
                self.call(login, name, 0.02).await;
            }
        }))
        .await;
    }
}

#[tokio::test]
async fn calls_in_turn_share_a_worker_and_only_the_first_is_cold() {
    let rig = rig("").await;
    assert!(rig.run("a", "f", 0.0).await.unwrap().unwrap().cold);
    assert!(!rig.run("a", "f", 0.0).await.unwrap().unwrap().cold);
    assert_eq!(rig.runner.usage(Tenant::demo("a").namespace()), (1, 128 << 20));
    assert_ne!(rig.call("a", "f", 0.0).await, rig.call("b", "f", 0.0).await);
}

#[tokio::test]
async fn long_calls_each_get_a_worker_and_an_abandoned_call_ends_its_own() {
    let rig = rig("").await;
    tokio::select! {
        _ = join_all((0..5).map(|_| rig.call("a", "f", 100.0))) => panic!("the calls ended"),
        () = rig.until_workers("a", 5) => {}
    }
    // One that was still starting is left idle.
    assert!(rig.workers("a") < 5);
    rig.call("a", "f", 0.0).await;
}

#[tokio::test]
async fn workers_stay_within_each_cap_and_idle_ones_make_room() {
    for cap in ["--quota-pods 2", "--quota-lim-memory 300Mi", "--max-workers 2"] {
        let rig = rig(cap).await;
        let names: HashSet<_> = join_all((0..6).map(|_| rig.call("a", "f", 0.1))).await.into_iter().collect();
        assert!(names.len() <= 2, "{cap}");
        for name in ["g", "h", "i"] {
            rig.call("a", name, 0.0).await;
        }
        assert_eq!(rig.workers("a"), 2, "{cap}");
    }
}

#[tokio::test]
async fn a_flood_starves_neither_a_sibling_nor_another_tenant() {
    for (cap, other) in [("--quota-pods 2", "a"), ("--max-workers 2", "b")] {
        let rig = rig(cap).await;
        let neighbour = async {
            rig.until_workers("a", 2).await;
            tokio::time::timeout(Duration::from_secs(60), rig.call(other, "quiet", 0.0)).await.expect(cap);
        };
        tokio::select! {
            () = rig.flood("a", "loud") => unreachable!(),
            () = neighbour => {}
        }
    }
}

#[tokio::test]
async fn a_function_larger_than_the_quota_is_refused_at_once() {
    let error = rig("--quota-lim-memory 64Mi").await.run("a", "f", 0.0).await.unwrap_err();
    assert_eq!(error.message, "the quota limits.memory is used up: its limit is 64Mi");
}

#[tokio::test]
async fn retiring_lets_the_running_call_finish_and_turns_the_waiting_one_away() {
    let rig = rig("--quota-pods 1").await;
    rig.call("a", "f", 0.0).await;
    // Polled in order: the first takes the idle worker, and the second queues.
    let retire = async { rig.runner.retire(Tenant::demo("a").namespace(), "f") };
    let (_, waiting, ()) = tokio::join!(biased; rig.call("a", "f", 0.1), rig.run("a", "f", 0.0), retire);
    assert!(waiting.unwrap().is_none());
    assert_eq!(rig.workers("a"), 0);
    assert!(rig.run("a", "gone", 0.0).await.unwrap().is_none());
}

#[tokio::test]
async fn idle_workers_exit() {
    let rig = rig("--worker-idle 1ms").await;
    let first = rig.call("a", "f", 0.0).await;
    tokio::select! {
        () = rig.runner.run() => unreachable!(),
        () = rig.until_workers("a", 0) => {}
    }
    assert_ne!(rig.call("a", "f", 0.0).await, first);
}
