//! `kill -9` and SIGTERM. `faults::kills` has the kills at random moments.

use crate::support::*;

#[test]
async fn what_was_acknowledged_survives_kill_9() {
    needs!(OwnServer);
    let mut server = Server::builder().start().await;
    let user = server.user();
    for name in ["updated", "deleted"] {
        user.create(name, Python, &says("hello")).await;
    }
    user.upload("zipped", Python, &zip(&[("main.py", says("hello"))]), &[("route", "/kept"), ("public", "true")])
        .await
        .expect(201);
    user.post("timetriggers").json(json!({"name": "t", "functionName": "zipped", "cron": "@yearly"})).await.expect(201);
    user.delete("functions/deleted").await.expect(200);
    user.patch("functions/updated").json(json!({"env_vars": {"WORD": "new"}})).await.expect(200);
    let code = "import os\ndef main(): return os.environ['WORD']";
    user.put("functions/updated/code").json(json!({"code": code})).await.expect(200);
    server.restart().await;

    assert_eq!(server.anonymous().get(&user.fn_path("kept")).await.expect(200).text(), "hello");
    assert_eq!(user.names("functions").await, ["updated", "zipped"]);
    assert_eq!(user.names("timetriggers").await, ["t"]);
    assert_eq!(user.output("updated").await, "new");
}

#[test]
async fn sigterm_lets_a_running_call_finish() {
    needs!(OwnServer);
    // The function holds its call open for as long as the test holds this connection.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let code =
        format!("import socket\ndef main():\n socket.create_connection(('127.0.0.1', {port})).recv(1)\n return 'done'");
    let mut server = Server::builder().start().await;
    let user = server.user();
    user.create("held", Python, &code).await;
    let mut call = user.call("held").into_future();
    let held = tokio::select! {
        accepted = listener.accept() => accepted.unwrap(),
        reply = &mut call => panic!("the call ended early: {reply:?}"),
    };

    server.terminate();
    let not_ready =
        async || (!user.get("/ready").try_send().await.is_ok_and(|reply| reply.status == 200)).then_some(());
    eventually("it stops being ready", not_ready).await;
    drop(held);
    let reply = call.await.expect(200);
    assert_eq!(reply.text(), "done");
    assert!(server.wait().await.success(), "{}", server.log());

    server.restart().await;
    user.get(&format!("/v1/functions/held/invocations/{}", reply.header("x-request-id").unwrap())).await.expect(200);
}
