//! The operator's limits of size, count and rate. `tokens::limits` has those on tenants.

use futures_util::future::{join_all, select_all};

use crate::support::*;

#[test]
async fn the_rate_limit_throttles_one_tenants_writes_and_nothing_else() {
    needs!(OwnServer);
    let server = Server::builder().flag("--rate-limit", "2").start().await;
    let user = server.user();
    user.create("hello", Python, &says("hello")).await;
    let writes = (0..100).map(|_| user.delete("functions/absent").into_future());
    let refused = join_all(writes).await.into_iter().find(|reply| reply.status != 404).expect("a write is held back");
    let refused = refused.expect_error(429, "");
    assert!(refused.header("retry-after").unwrap().parse::<u64>().unwrap() >= 1);

    for _ in 0..5 {
        user.get("functions").await.expect(200);
        user.output("hello").await;
    }
    server.user().create("hello", Python, &says("hello")).await;
}

#[test]
async fn the_body_and_timeout_limits_are_settings() {
    needs!(OwnServer);
    let server = Server::builder().flag("--max-body", "1024").flag("--max-timeout", "25").start().await;
    let user = server.user();
    user.create("hello", Python, &says("hello")).await;
    assert_eq!(user.read("functions/hello").await["timeout"], 25, "the default stays within the limit");
    let empty = user.post("/v1/functions").json(json!({"name": "empty", "runtime": "python"})).await.expect(201);
    assert_eq!(empty.json()["timeout_sec"], 25);
    user.put("functions/hello/timeout").json(json!({"timeout": 26})).await.expect_error(400, "25");
    user.post("functions/hello/invoke").body(vec![b' '; 1024]).await.expect(200);
    user.post("functions/hello/invoke").body(vec![b' '; 1025]).await.expect_error(413, "1 KB");
}

#[test]
async fn calls_wait_in_a_bounded_queue_for_a_bounded_time() {
    needs!(OwnServer);
    for (flag, limit, cause) in [("--max-queue", "1", "the queue holds 1"), ("--max-queue-wait", "1s", "in 1s")] {
        let server = Server::builder().flag("--function-concurrency", "1").flag(flag, limit).start().await;
        let (user, neighbour) = (server.user(), server.user());
        user.create_with("slow", Python, "import time\ndef main(): time.sleep(300)", json!({"timeout": 300})).await;
        let (first, _, _others) = select_all((0..3).map(|_| user.call("slow").into_future())).await;
        assert!(first.expect_error(429, cause).header("retry-after").is_some());
        neighbour.create("hello", Python, &says("hello")).await;
        assert_eq!(neighbour.output("hello").await, "hello");
    }
}
