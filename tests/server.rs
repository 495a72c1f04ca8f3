//! The server as its operator meets it: starting, stopping, crashing, and what it tells and keeps.

use std::{fs, net::TcpListener, path::Path};

use futures_util::future::join_all;

use crate::support::*;

const HELLO: &str = "def main(): return 'hello'";

fn create(user: &Client, name: &str, code: &str) -> Request {
    user.post("functions").json(json!({"name": name, "language": "python", "code": code}))
}

/// The files below `folder` that hold `text`.
fn files_holding(folder: &Path, text: &str) -> Vec<String> {
    let pattern = regex::bytes::Regex::new(&regex::escape(text)).unwrap();
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let holds = |path: &Path| path.is_file() && fs::read(path).is_ok_and(|bytes| pattern.is_match(&bytes));
    entries.filter(|entry| holds(entry.path())).map(|entry| entry.path().display().to_string()).collect()
}

#[tokio::test]
async fn probes_answer_without_a_token() {
    let nobody = shared().await.anonymous();
    nobody.get("/health").await.expect(200);
    assert!(nobody.request("HEAD", "/health").await.expect(200).bytes.is_empty());
    nobody.get("/ready").await.expect(200);
    let status = nobody.read("/status").await;
    let checks = status["checks"].as_array().unwrap();
    assert!(checks.iter().any(|check| check["name"] == "database" && check["ok"] == true), "{status}");
    assert_eq!(status["ok"], checks.iter().all(|check| check["ok"] == true));
}

#[tokio::test]
async fn metrics_count_requests_and_name_no_tenant() {
    needs!(OwnServer);
    let (user, name) = (shared().await.user(), unique("fn"));
    user.create(&name, Python, HELLO).await;
    user.output(&name).await;
    user.call(&name).await.expect(200);
    user.get(&format!("/{name}")).await.expect(404);
    user.request(&name, "functions").await;
    let metrics = shared().await.anonymous().get("/metrics").await.expect(200).text();
    assert!(metrics.contains("/console/api/functions/{name}/invoke"), "{metrics}");
    for unbounded in [user.token(), &user.prefix(), &name] {
        assert!(!metrics.contains(unbounded), "{unbounded} is in {metrics}");
    }
}

#[tokio::test]
async fn what_was_acknowledged_survives_kill_9() {
    needs!(OwnServer);
    let mut server = Server::builder().start().await;
    let user = server.user();
    for name in ["updated", "deleted"] {
        user.create(name, Python, HELLO).await;
    }
    user.upload("zipped", Python, &zip(&[("main.py", HELLO)]), &[("route", "/kept"), ("public", "true")])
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

#[tokio::test]
async fn kill_9_amid_creates_leaves_each_whole_or_absent() {
    needs!(OwnServer, LocalEngine);
    let mut server = Server::builder().start().await;
    let user = server.user();
    let names: Vec<_> = (0..12).map(|index| format!("n{index}")).collect();
    let creates: Vec<_> = names.iter().map(|name| tokio::spawn(create(&user, name, HELLO).try_send())).collect();
    while !creates.iter().any(|create| create.is_finished()) {
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
    server.restart().await;

    let stored = user.names("functions").await;
    for (name, outcome) in names.iter().zip(join_all(creates).await) {
        if let Ok(reply) = outcome.unwrap() {
            reply.expect(201);
            assert!(stored.contains(name), "{name} was acknowledged and lost");
        }
    }
    let count = stored.len() as u64;
    assert_eq!(user.usage().await, [count, count, count, 0]);
    for name in stored {
        assert_eq!(user.call(&name).await.expect(200).text(), "hello");
    }
}

#[tokio::test]
async fn sigterm_lets_a_running_call_finish() {
    needs!(OwnServer, LocalEngine);
    // The function holds its call open for as long as the test holds this connection.
    let gate = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = gate.local_addr().unwrap().port();
    let code =
        format!("import socket\ndef main():\n socket.create_connection(('127.0.0.1', {port})).recv(1)\n return 'done'");
    let mut server = Server::builder().start().await;
    let user = server.user();
    user.create("held", Python, &code).await;
    let mut call = user.call("held").into_future();
    let held = tokio::select! {
        accepted = gate.accept() => accepted.unwrap(),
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

#[tokio::test]
async fn a_second_server_on_the_same_data_folder_is_refused() {
    needs!(OwnServer, LocalEngine);
    let first = Server::builder().start().await;
    let user = first.user();
    user.create("hello", Python, HELLO).await;
    user.output("hello").await;
    let refusal = Server::builder().data_dir(first.data_dir()).refusal().await;
    assert!(refusal.contains(first.data_dir().to_str().unwrap()) && refusal.contains("another"), "{refusal}");
    assert_eq!(user.output("hello").await, "hello");
}

#[tokio::test]
async fn a_bad_setting_is_refused_by_name() {
    needs!(OwnServer, LocalEngine);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let file = scratch("file").join("plain-file");
    fs::write(&file, "").unwrap();
    for (flag, value, named) in [
        ("--listen", "nowhere", "--listen"),
        ("--listen", &taken, &taken),
        ("--engine", "docker", "--engine"),
        ("--data-dir", file.to_str().unwrap(), "plain-file"),
        ("--public-url", "example.com", "--public-url"),
        ("--cors-origins", "not an origin", "--cors-origins"),
        ("--rate-limit", "-1", "--rate-limit"),
        ("--max-body", "plenty", "--max-body"),
        ("--max-timeout", "0", "--max-timeout"),
        ("--max-memory-mb", "128", "--default-memory-mb"),
        ("--database-url", "mysql://localhost/db", "--database-url"),
        ("--demo-logins", "false", "--demo-logins"),
    ] {
        let refusal = Server::builder().flag(flag, value).refusal().await;
        assert!(refusal.contains(named) && !refusal.contains("panicked"), "{flag} {value}: {refusal}");
    }
    for (variable, value) in [("QUOTA_FUNCTIONS", "many"), ("QUOTA_LIM_MEMORY", "6 gigs")] {
        let refusal = Server::builder().env(variable, value).refusal().await;
        assert!(refusal.contains(value), "{variable}: {refusal}");
    }
}

#[tokio::test]
async fn a_private_server_answers_only_to_local_names() {
    needs!(OwnServer);
    let user = shared().await.user();
    for host in ["localhost:9090", "LOCALHOST", "127.0.0.1", "[::1]:9090"] {
        user.get("functions").header("Host", host).await.expect(200);
    }
    for host in ["rebound.example", "localhost.rebound.example:9090", "127.0.0.1.rebound.example"] {
        for path in ["functions", "/fn/any", "/console/"] {
            let request = user.get(path).header("Host", host).header("X-Forwarded-Host", "localhost");
            request.await.expect_error(403, "--public-url");
        }
    }
}

#[tokio::test]
async fn a_public_url_is_the_base_of_the_urls_handed_out() {
    needs!(OwnServer);
    let builder = Server::builder().flag("--public-url", "https://fn.example.com/").flag("--demo-logins", "true");
    let server = builder.flag("--function-network", "none").start().await;
    let user = server.user();
    let created = create(&user, "hello", HELLO).header("Host", "other.example").await.expect(201).json();
    assert_eq!(created["url"], format!("https://fn.example.com{}", user.fn_path("hello")));
}

#[tokio::test]
async fn no_token_is_logged_or_stored() {
    needs!(OwnServer);
    let mut server = Server::builder().env("RUST_LOG", "info,fission_console=trace").start().await;
    let (user, nobody) = (server.user(), server.anonymous());
    let (token, refused) = (user.token(), "eyJhbGciOiJIUzI1NiJ9.cmVmdXNlZA.c2lnbmF0dXJl");
    nobody.post("auth").json(json!({"token": token})).await.expect(200);
    nobody.get(&format!("/funcs?token={token}")).await;
    server.login(refused).get("functions").await.expect(401);
    let code = "def main(event, context):\n print(dict(context.request.headers))\n raise ValueError('stored-for-sure')";
    user.create("nosy", Python, code).await;
    user.invoke("nosy", json!({})).await;
    nobody.get(&user.fn_path("nosy")).header("Authorization", &format!("Bearer {token}")).await.expect(500);
    server.terminate();
    server.wait().await;

    assert!(!files_holding(&server.data_dir(), "stored-for-sure").is_empty(), "the search sees what is stored");
    for secret in [token, refused] {
        assert!(!server.log().contains(secret), "{}", server.log());
        assert_eq!(files_holding(&server.data_dir(), secret), [""; 0]);
    }
}

#[tokio::test]
async fn the_rate_limit_holds_back_one_tenants_writes_and_nothing_else() {
    needs!(OwnServer);
    let server = Server::builder().flag("--rate-limit", "2").start().await;
    let user = server.user();
    user.create("hello", Python, HELLO).await;
    let writes = (0..100).map(|_| user.delete("functions/absent").into_future());
    let refused = join_all(writes).await.into_iter().find(|reply| reply.status != 404).expect("a write is held back");
    let refused = refused.expect_error(429, "");
    assert!(refused.header("retry-after").unwrap().parse::<u64>().unwrap() >= 1);

    for _ in 0..5 {
        user.get("functions").await.expect(200);
        user.output("hello").await;
    }
    server.user().create("hello", Python, HELLO).await;
}

#[tokio::test]
async fn the_body_and_timeout_limits_are_settings() {
    needs!(OwnServer);
    let server = Server::builder().flag("--max-body", "1024").flag("--max-timeout", "25").start().await;
    let user = server.user();
    user.create("hello", Python, HELLO).await;
    assert_eq!(user.read("functions/hello").await["timeout"], 25, "the default stays within the limit");
    let empty = user.post("/v1/functions").json(json!({"name": "empty", "runtime": "python"})).await.expect(201);
    assert_eq!(empty.json()["timeout_sec"], 25);
    user.put("functions/hello/timeout").json(json!({"timeout": 26})).await.expect_error(400, "25");
    user.post("functions/hello/invoke").body(vec![b' '; 1024]).await.expect(200);
    user.post("functions/hello/invoke").body(vec![b' '; 1025]).await.expect_error(413, "1 KB");
}
