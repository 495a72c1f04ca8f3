//! What was accepted is finished, however the server stopped.

use super::*;

#[test]
async fn jobs_and_uploads_are_finished_after_kill_9() {
    needs!(OwnServer);
    let mut server = Server::builder().start().await;
    let user = server.user();
    deploy(&user, "slow", HANGS_ON_FIRST_ATTEMPT).await;
    deploy(&user, "echo", ECHO).await;
    declare(&user, "late").await;
    start_job(&user, json!({"name": "running", "function": "slow"})).await;
    job_in(&user, "running", &["Running"]).await;
    start_job(&user, json!({"name": "accepted", "function": "echo", "event": [1]})).await;
    upload(&user, "late", &[("handler.py", &named(Python, "handle", "built"))]).await;
    server.restart().await;

    assert_has(&finished(&user, "running").await, json!({"phase": "Succeeded", "attempts": 2, "result": "finished"}));
    assert_has(&finished(&user, "accepted").await, json!({"phase": "Succeeded", "result": [1]}));
    assert_eq!(settled(&user, "late").await["status"], "active");
    assert_eq!(user.output("late").await, "built");
}

#[test]
async fn a_shutdown_finishes_the_running_job_and_writes_the_history() {
    needs!(OwnServer);
    let mut server = Server::builder().start().await;
    let user = server.user();
    deploy(&user, "nap", "import time\ndef handle(event): time.sleep(2)").await;
    start_job(&user, json!({"name": "last", "function": "nap"})).await;
    job_in(&user, "last", &["Running", "Succeeded"]).await;
    server.terminate();
    assert!(server.wait().await.success());
    server.restart().await;
    assert_has(&finished(&user, "last").await, json!({"phase": "Succeeded", "attempts": 1}));
    assert_eq!(column(&user, "/v1/functions/nap/invocations", "source").await, ["job"]);
}

#[test]
async fn a_function_that_lost_its_records_still_runs_and_takes_uploads() {
    needs!(OwnServer);
    let mut server = Server::builder().start().await;
    let user = server.user();
    deploy(&user, "app", &named(Python, "handle", "one")).await;
    server.kill();
    for file in ["records.db", "records.db-wal", "records.db-shm"] {
        std::fs::remove_file(server.data_dir().join(file)).unwrap();
    }
    server.restart().await;
    assert_eq!(user.output("app").await, "one");
    assert_eq!(redeploy(&user, "app", &named(Python, "handle", "two")).await["active_version"], "2");
    assert_eq!(user.output("app").await, "two");
}
