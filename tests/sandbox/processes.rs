//! Nothing that a function starts outlives its worker, and no worker outlives the server.

use super::*;

/// Starts a process that has the event's `marker` in its command line and has left the worker's session.
const DAEMON: &str = r#"
import os, subprocess, threading
def main(event):
    subprocess.Popen(["sh", "-c", "sleep 300; :", event["marker"]], start_new_session=True)
    print("started", file=open("/dev/stdout", "w"), flush=True)
    if event.get("then") == "exit": os._exit(3)
    if event.get("then") == "exit later": threading.Timer(0.05, os._exit, [0]).start()
    if event.get("then") == "hang": threading.Event().wait()
    return "fine"
"#;

async fn user_with_daemon(server: &Server, timeout: u32) -> (Client, String) {
    let (user, marker) = (server.user(), unique("marker"));
    user.create_with("daemon", Python, DAEMON, json!({"timeout": timeout})).await;
    user.invoke("daemon", json!({"marker": marker})).await;
    eventually("the daemon runs", async || (processes_with(&marker) > 0).then_some(())).await;
    (user, marker)
}

#[test]
async fn a_timeout_kills_the_whole_tree_and_keeps_the_log() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"));
    // The first call must also fit, on a loaded machine.
    let (user, marker) = user_with_daemon(shared().await, 10).await;
    let call = user.post("functions/daemon/invoke").json(json!({"marker": marker, "then": "hang"}));
    let reply = call.await.expect_error(502, "time");
    until_none_with(&marker).await;
    assert!(user.log_of("daemon", &reply).await.starts_with("started\n"));
}

#[test]
async fn an_exit_kills_the_whole_tree_and_keeps_the_log() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"));
    let (user, marker) = user_with_daemon(shared().await, 60).await;
    let answer = user.invoke("daemon", json!({"marker": marker, "then": "exit"})).await;
    assert_has(
        &answer,
        json!({"error": "the function's process exited with status 3 before it answered", "logs": "started\n"}),
    );
    until_none_with(&marker).await;
}

#[test]
async fn a_worker_that_dies_between_calls_fails_no_call() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"));
    let (user, marker) = user_with_daemon(shared().await, 60).await;
    user.invoke("daemon", json!({"marker": marker, "then": "exit later"})).await;
    until_none_with(&marker).await;
    assert_eq!(user.invoke("daemon", json!({"marker": marker})).await["response_raw"], "fine");
}

#[test]
async fn an_update_ends_the_old_workers() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"));
    let (user, marker) = user_with_daemon(shared().await, 60).await;
    user.put_code("daemon", &says("new")).await.expect(200);
    until_none_with(&marker).await;
}

#[test]
async fn workers_die_with_a_killed_server_and_the_next_one_clears_their_files() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"));
    let mut server = sandboxed().await;
    let (user, marker) = user_with_daemon(&server, 300).await;
    // A busy worker does not notice that its socket has closed.
    let hanging =
        tokio::spawn(user.post("functions/daemon/invoke").json(json!({"marker": marker, "then": "hang"})).try_send());
    eventually("the second daemon runs", async || (processes_with(&marker) > 1).then_some(())).await;
    let left: Vec<_> = server.data_dir().join("run").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();

    server.kill();
    until_none_with(&marker).await;
    assert!(hanging.await.unwrap().is_err());

    assert!(left.iter().any(|folder| folder.join("main.py").exists()));
    server.restart().await;
    eventually("the old files are gone", async || left.iter().all(|folder| !folder.exists()).then_some(())).await;
}

#[test]
async fn slow_calls_run_side_by_side_and_are_counted() {
    needs!(OwnServer, LocalEngine);
    let server = Server::builder().start().await;
    let user = server.user();
    user.create_with("slow", Python, "import time\ndef main(): time.sleep(300)", json!({"timeout": 300})).await;
    let calls: Vec<_> = (0..10).map(|_| tokio::spawn(user.call("slow").try_send())).collect();
    eventually("ten workers run", async || {
        user.get("/metrics").await.text().contains("fission_console_workers{state=\"assigned\"} 10\n").then_some(())
    })
    .await;
    assert!(calls.iter().all(|call| !call.is_finished()));
}
