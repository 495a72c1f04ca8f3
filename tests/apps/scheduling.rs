//! Calls that share a worker, wait for one, or outlive the server's wish to stop.

use futures_util::future::join_all;

use crate::support::*;

/// Answers with its process's name, once `event.n` calls are in it together.
const BARRIER: &str = "import asyncio, time, uuid
NAME, inside = uuid.uuid4().hex, 0
async def main(event, context):
    global inside
    inside += 1
    while inside < event.get('n', 0):
        await asyncio.sleep(0.01)
    await asyncio.sleep(event.get('sleep', 0))
    return NAME";

#[test]
async fn a_burst_larger_than_the_queue_shares_one_process() {
    let user = shared().await.user();
    user.create_with("f", Python, BARRIER, json!({"concurrency": 300})).await;
    let answers = join_all((0..300).map(|_| user.invoke("f", json!({"n": 300})))).await;
    assert!(
        answers.iter().all(|answer| answer["status"] == 200 && answer["response_raw"] == answers[0]["response_raw"])
    );
}

#[test]
async fn a_handler_that_ignores_its_timeout_costs_its_worker_but_not_its_neighbours_call() {
    let user = shared().await.user();
    let code = "import time, uuid\nNAME = uuid.uuid4().hex\ndef main(event, context):\n    time.sleep(event.get('sleep', 0))\n    return NAME";
    user.create_with("f", Python, code, json!({"concurrency": 4, "timeout": 6})).await;
    let first = user.output("f").await;
    let stuck =
        async { user.post("functions/f/invoke").json(json!({"sleep": 600})).await.expect_error(502, "timed out") };
    let neighbour = async {
        tokio::time::sleep(std::time::Duration::from_secs(5)).await;
        user.invoke("f", json!({"sleep": 3})).await
    };
    assert_eq!(tokio::join!(stuck, neighbour).1["status"], 200);
    eventually("its worker is replaced", async || (user.output("f").await != first).then_some(())).await;
}

#[test]
async fn the_queues_limits_hold_when_memory_is_what_runs_out() {
    needs!(OwnServer);
    let server = Server::builder()
        .flag("--quota-lim-memory", "3Gi")
        .flag("--max-queue", "2")
        .flag("--max-queue-wait", "1s")
        .start()
        .await;
    let user = server.user();
    user.create_with("f", Python, BARRIER, json!({"memory_mb": 2048})).await;
    user.output("f").await;
    let call = |_| user.post("functions/f/invoke").json(json!({"sleep": 8})).into_future();
    let mut answers: Vec<_> = join_all((0..6).map(call))
        .await
        .iter()
        .map(|reply| reply.json()["error"].as_str().unwrap_or("ran").to_owned())
        .collect();
    answers.sort();
    let (waited, full) = ("the call found no free worker in 1s", "too many calls are waiting: the queue holds 2");
    assert_eq!(answers, ["ran", waited, waited, full, full, full]);
}

#[test]
async fn a_large_function_that_waits_for_memory_does_not_stop_a_small_one() {
    needs!(OwnServer);
    let server = Server::builder().flag("--quota-lim-memory", "3Gi").start().await;
    let user = server.user();
    user.create_with("holder", Python, BARRIER, json!({"memory_mb": 2048, "concurrency": 2})).await;
    user.create_with("large", Python, BARRIER, json!({"memory_mb": 2048})).await;
    for name in ["warm", "cold"] {
        user.create(name, Python, BARRIER).await;
    }
    let warm_process = user.output("warm").await;
    let held = user.invoke("holder", json!({"n": 2}));
    let others = async {
        let runs = async || user.read("/v1/functions/holder/invocations").await.get(0).map(drop);
        eventually("the holder runs", runs).await;
        let small_calls = async {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            assert_eq!(user.output("warm").await, warm_process);
            user.output("cold").await;
            user.output("holder").await;
        };
        tokio::join!(user.output("large"), small_calls)
    };
    assert_eq!(tokio::join!(held, others).0["status"], 200);
}

#[test]
async fn the_wait_for_a_worker_is_not_a_calls_duration() {
    needs!(OwnServer);
    let server = Server::builder().flag("--quota-pods", "1").start().await;
    let user = server.user();
    user.create("f", Python, BARRIER).await;
    user.output("f").await;
    let started = std::time::Instant::now();
    let answers = join_all((0..4).map(|_| user.invoke("f", json!({"sleep": 0.3})))).await;
    // They ran in turn, so their durations fit in the time that all took.
    let total: u64 = answers.iter().map(|answer| answer["latency_ms"].as_u64().unwrap()).sum();
    assert!((1200..=started.elapsed().as_millis() as u64).contains(&total), "{total} ms");
}

#[test]
async fn a_load_that_failed_is_tried_again() {
    let user = shared().await.user();
    // The clock stands for a service that is down for a while.
    let code =
        "import os, time\nassert time.time() > float(os.environ['UP_AT']), 'no configuration'\ndef main(): return 'up'";
    let up_at = chrono::Utc::now().timestamp() + 6;
    user.create_with("f", Python, code, json!({"env_vars": {"UP_AT": up_at.to_string()}})).await;
    let first = user.invoke("f", json!({})).await;
    assert!(first["status"] == 200 || first["error"].as_str().unwrap().contains("no configuration"), "{first}");
    eventually("it loads", async || (user.call("f").await.status == 200).then_some(())).await;
}

#[test]
async fn sigterm_to_the_whole_tree_lets_running_calls_finish() {
    needs!(OwnServer, LocalEngine);
    let server = Server::builder().start().await;
    let user = server.user();
    let handlers = [
        (Python, "import time\ndef main():\n    print('in')\n    time.sleep(8)\n    return 'done'"),
        (
            Node,
            "module.exports = async () => { console.log('in'); await new Promise((r) => setTimeout(r, 8000)); return 'done'; };",
        ),
        (Ruby, "def handler\n  puts 'in'\n  sleep 8\n  'done'\nend"),
        (
            Php,
            "<?php function handler() { error_log('in'); $end = time() + 8; while (time() < $end) usleep(10000); return 'done'; }",
        ),
        (
            Go,
            "package main\nimport (\"net/http\"; \"time\")\nfunc Handler(w http.ResponseWriter, r *http.Request) { println(\"in\"); time.Sleep(8 * time.Second); w.Write([]byte(\"done\")) }",
        ),
    ];
    let handlers: Vec<_> = handlers.into_iter().filter(|(language, _)| languages().contains(language)).collect();
    for (language, code) in &handlers {
        user.create(language.name(), *language, code).await;
    }
    let signal = async {
        for (language, _) in &handlers {
            let path = format!("/v1/functions/{}/logs", language.name());
            eventually("it runs", async || user.read(&path).await[0]["logs"].as_str()?.contains("in").then_some(()))
                .await;
        }
        for id in proc::descendants(server.pid()).into_iter().chain([server.pid()]) {
            let id = rustix::process::Pid::from_raw(id as i32).unwrap();
            let _ = rustix::process::kill_process(id, rustix::process::Signal::TERM);
        }
    };
    let (answers, ()) =
        tokio::join!(join_all(handlers.iter().map(|(language, _)| user.output(language.name()))), signal);
    assert_eq!(answers, vec!["done"; handlers.len()]);
}

#[test]
async fn calls_that_keep_waiting_get_advice() {
    needs!(OwnServer);
    let server = Server::builder().flag("--function-concurrency", "1").start().await;
    let user = server.user();
    user.create("f", Python, BARRIER).await;
    join_all((0..25).map(|_| user.invoke("f", json!({"sleep": 0.1})))).await;
    assert!(user.read("functions/f").await["advice"].as_str().unwrap().contains("concurrency"));
    user.patch("functions/f").json(json!({"concurrency": 25})).await.expect(200);
    assert_eq!(user.read("functions/f").await["advice"], Value::Null);
}
