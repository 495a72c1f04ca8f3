//! Fission's timer fires, the agent asks the server, and the leader fires what is left.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::*;
use crate::support::fission::send_tick;
use crate::v1::declare;

const JOB: &str = "import time\ndef main():\n    print('at work')\n    time.sleep(1)\n    return 'none', 404\n";

/// Makes the trigger `tick` for the function `job`, and returns its object.
async fn schedule(user: &Client, namespace: &Namespace, cron: &str) -> Value {
    user.post("timetriggers").json(json!({"name": "tick", "functionName": "job", "cron": cron})).await.expect(201);
    namespace.get("timetriggers/tick").await
}

fn daily_at(time: DateTime<Utc>) -> String {
    time.format("%S %M %H * * *").to_string()
}

async fn sleep_until(time: DateTime<Utc>) {
    tokio::time::sleep((time - Utc::now()).to_std().unwrap_or_default()).await;
}

/// The calls that have ended, the oldest first, once there are this many.
async fn history(user: &Client, count: usize) -> Vec<Value> {
    let ended = async || {
        let mut calls = user.read("/v1/functions/job/logs").await.as_array().unwrap().clone();
        calls.retain(|call| call["source"] == "cron" && call["running"] != true);
        calls.reverse();
        Some(calls).filter(|calls| calls.len() >= count)
    };
    eventually("history has the scheduled calls", ended).await
}

#[test]
async fn a_tick_runs_once_however_often_the_timer_sends_it() {
    needs!(FissionEngine, OwnServer);
    let (cluster, (user, namespace)) = (cluster().await, tenant().await);
    cluster.fission.stopped_timers.lock().insert(user.namespace());
    user.create("job", Python, JOB).await;
    let due = Utc::now() + TimeDelta::seconds(8);
    let trigger = schedule(&user, &namespace, &daily_at(due)).await;
    let send = async || send_tick(cluster.address, trigger.clone()).await.unwrap();
    sleep_until(due).await;

    let (first, second) = tokio::join!(send(), send());
    let mut answers = [first, second, send().await];
    answers.sort();
    assert!(answers[0] == "done" && answers[1..].iter().all(|answer| answer.starts_with("skipped")), "{answers:?}");
    let [call] = &history(&user, 1).await[..] else { panic!("not one call") };
    assert_has(call, json!({"status": 404, "logs": "at work\n"}));

    user.put("timetriggers/tick").json(json!({"cron": "@every 1s", "enabled": false})).await.expect(200);
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(send().await.starts_with("skipped"), "a tick that was queued before the pause");
}

#[test]
async fn a_scheduled_call_is_stopped_at_its_timeout() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    user.create_with("job", Python, "import time\ndef main(): time.sleep(300)", json!({"timeout": 2})).await;
    schedule(&user, &namespace, "@every 1s").await;
    for call in history(&user, 2).await {
        assert!(call["error"].as_str().unwrap().contains("timed out"), "{call}");
    }
}

#[test]
async fn a_tick_runs_while_the_server_is_down_and_is_reported_later() {
    needs!(FissionEngine, OwnServer);
    let (cluster, trace) = (exclusive().await, scratch("trace").join("runs"));
    let address = format!("127.0.0.1:{}", free_port());
    let builder = cluster.server().flag("--report-listen", &address).flag("--report-url", format!("http://{address}"));
    let mut server = builder.flag("--tick-grace", "3s").start().await;
    let (user, namespace) = tenant_of(&server, &cluster).await;
    user.create("job", Python, &format!("def main(): return open({trace:?}, 'a').write('x')")).await;
    schedule(&user, &namespace, &daily_at(Utc::now() + TimeDelta::seconds(6))).await;
    server.kill();
    eventually("it runs", async || trace.exists().then_some(())).await;

    server.restart().await;
    assert_has(&history(&user, 1).await[0], json!({"status": 200}));
    super::sweep::leads(&server).await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    assert_eq!(std::fs::read_to_string(trace).unwrap(), "x", "the leader leaves it alone");
    user.delete("functions/job").await.expect(200);
}

#[test]
async fn the_leader_fires_what_the_timer_missed_and_reports_what_is_lost() {
    needs!(FissionEngine, OwnServer);
    let cluster = exclusive().await;
    let mut server = cluster.server().flag("--tick-grace", "1s").start().await;
    super::sweep::leads(&server).await;
    let ((user, namespace), (codeless, other)) =
        (tenant_of(&server, &cluster).await, tenant_of(&server, &cluster).await);
    declare(&codeless, "job").await;
    schedule(&codeless, &other, "@every 1s").await;
    assert!(history(&codeless, 1).await[0]["error"].as_str().unwrap().contains("has no code"));
    codeless.delete("functions/job").await.expect(200);

    cluster.fission.stopped_timers.lock().insert(user.namespace());
    user.create("job", Python, &says("hello")).await;
    let trigger = schedule(&user, &namespace, "@every 50m").await;
    let state = format!("configmaps/ticks-{}", trigger["metadata"]["uid"].as_str().unwrap());
    eventually("the leader has seen it", async || namespace.find(&state).await).await;
    // As if everything had stopped three hours ago, during a call.
    server.kill();
    let then = (Utc::now() - TimeDelta::hours(3)).format("%FT%TZ").to_string();
    let annotate = |annotations: Value| json!({"metadata": {"annotations": annotations}});
    namespace.patch("timetriggers/tick", annotate(json!({"fission-console/updated-at": then}))).await;
    namespace
        .patch(&state, annotate(json!({"fission-console/handled-until": then, "fission-console/running-until": then})))
        .await;
    server.restart().await;

    let [cut, lost, late] = &history(&user, 3).await[..] else { panic!("not three entries") };
    assert!(cut["error"].as_str().unwrap().contains("stopped during this call"), "{cut}");
    assert!(lost["error"].as_str().unwrap().contains("missed by over an hour"), "{lost}");
    assert_has(late, json!({"status": 200}));
    user.delete("functions/job").await.expect(200);
    namespace.wait_for_names("configmaps", &[]).await;
}
