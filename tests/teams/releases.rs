//! Candidates: a second version with a share of the calls.

use std::collections::BTreeSet;

use crate::cli::Shell;
use crate::support::fission::{Namespace, exclusive};
use crate::support::*;
use crate::v1::{column, declare, finished, start_job};

const CANDIDATE: &str = "/v1/functions/f/candidate";

/// A public function `f` whose active version 1 says `old`, and whose candidate 2 says `new`.
async fn with_candidate(user: &Client, percent: u32) {
    user.create_with("f", Python, &says("old"), json!({"public": true})).await;
    deploy_candidate(user, &says("new"), percent).await.expect(200);
}

async fn deploy_candidate(user: &Client, code: &str, percent: u32) -> Reply {
    user.patch("functions/f").json(json!({"code": code, "candidate_percent": percent})).await
}

async fn set(user: &Client, version: u32, percent: u32) -> Reply {
    user.put(CANDIDATE).json(json!({"version": version, "percent": percent})).await
}

/// What the route answers to this many calls.
async fn answers(user: &Client, calls: usize) -> Vec<String> {
    let mut texts = BTreeSet::new();
    for _ in 0..calls {
        texts.insert(user.call("f").await.expect(200).text());
    }
    texts.into_iter().collect()
}

async fn output_of(user: &Client, version: u32) -> Value {
    user.post(&format!("/v1/functions/f/invoke?version={version}")).await.expect(200).json()["response_raw"].take()
}

#[test]
async fn a_stored_version_takes_its_share_and_is_promoted() {
    let (user, anyone) = (shared().await.user(), shared().await.anonymous());
    user.create_with("f", Python, &says("old"), json!({"public": true})).await;
    let code = zip(&[("other.py", &named(Python, "answer", "new"))]);
    user.post("/v1/functions/f/versions").form(form(&[("entrypoint", "other.answer")], "code", code)).await.expect(201);
    let is_ready = async || (user.read("functions/f/versions/2").await["status"] == "ready").then_some(());
    eventually("it is built", is_ready).await;

    let function = user.put(CANDIDATE).json(json!({"version": "2"})).await.expect(200).json();
    let expected =
        json!({"active_version": "1", "entrypoint": "main.main", "candidate": {"version": "2", "percent": 0}});
    assert_has(&function, expected);
    assert_eq!(column(&user, "functions/f/versions", "candidate").await, [true, false]);
    assert_eq!(answers(&user, 10).await, ["old"]);
    let changes = user.read("/v1/audit?limit=2").await;
    assert_has(&changes[0], json!({"action": "update", "name": "f", "fields": ["candidate", "candidate_percent"]}));
    assert_eq!(changes[1]["object"], "version");

    set(&user, 2, 50).await.expect(200);
    assert_eq!(answers(&user, 40).await, ["new", "old"]);
    let sides = async || {
        let mut is_new = Vec::new();
        for customer in 0..60 {
            let reply = anyone.get(&user.fn_path("f")).header("X-Console-Affinity", &customer.to_string()).await;
            is_new.push(reply.expect(200).text() == "new");
        }
        is_new
    };
    let at_half = sides().await;
    assert_eq!(sides().await, at_half);
    set(&user, 2, 10).await.expect(200);
    let at_a_tenth = sides().await;
    assert!(at_a_tenth.iter().zip(&at_half).all(|(few, many)| few <= many));
    let [few, many] = [at_a_tenth, at_half].map(|sides| sides.into_iter().filter(|is_new| *is_new).count());
    assert!((1..=12).contains(&few) && (20..=40).contains(&many), "{few} and {many} of 60");

    set(&user, 2, 100).await.expect(200);
    assert_eq!(anyone.get(&format!("/invoke/{}", function["id"].as_str().unwrap())).await.expect(200).text(), "new");
    user.post("timetriggers").json(json!({"name": "t", "functionName": "f", "cron": "@yearly"})).await.expect(201);
    assert_eq!(user.post("timetriggers/t/run").await.expect(200).json()["response_raw"], "old");
    start_job(&user, json!({"name": "j", "function": "f"})).await;
    assert_eq!(finished(&user, "j").await["result"], "old");
    assert_eq!(user.output("f").await, "old");
    let sources = column(&user, "functions/f/invocations?version=2", "source").await;
    assert!(!sources.is_empty() && sources.iter().all(|source| source == "http"), "{sources:?}");
    assert_has(&user.read("functions/f/invocations?version=1").await[0], json!({"source": "invoke", "version": "1"}));

    let promoted = user.post("functions/f/versions/2/activate").await.expect(200).json();
    assert_has(&promoted, json!({"active_version": "2", "entrypoint": "other.answer", "candidate": null}));
    assert_eq!(user.output("f").await, "new");
    user.post("functions/f/rollback").await.expect(200);
    assert_eq!(answers(&user, 5).await, ["old"]);
}

#[test]
async fn only_the_owner_names_a_version_and_gets_no_other() {
    let server = shared().await;
    let user = server.user();
    with_candidate(&user, 100).await;
    let naming = |client: &Client, version| client.get(&user.fn_path("f")).header("X-Console-Version", version);
    for (version, text) in [("1", "old"), ("2", "new")] {
        let reply = naming(&user, version).await.expect(200);
        assert!(reply.text() == text && reply.header("cache-control").is_some(), "{reply:?}");
        assert_eq!(output_of(&user, version.parse().unwrap()).await, text);
    }
    naming(&server.anonymous(), "2").await.expect_error(401, "no token");
    naming(&server.user(), "2").await.expect_error(403, "owner");
    for (scope, calls, changes) in [("invoke", 200, 403), ("deploy", 403, 200)] {
        let made = user.post("/v1/keys").json(json!({"name": scope, "scopes": [scope]})).await.expect(201).json();
        let key = server.login(made["key"].as_str().unwrap());
        naming(&key, "2").await.expect(calls);
        set(&key, 2, 100).await.expect(changes);
    }

    naming(&user, "3").await.expect_error(400, "active version (1) or the candidate (2)");
    naming(&user, "latest").await.expect_error(400, "number");
    user.post("functions/f/invoke?version=").await.expect_error(400, "number");
    user.post("functions/f/invoke?version=1").header("X-Console-Version", "2").await.expect_error(400, "two versions");

    let query = "import threading, time
called = threading.Event()
threading.Thread(target=lambda: (called.wait(), time.sleep(1), print('later')), daemon=True).start()
def main(event, context):
    called.set()
    return context.request.query_string";
    deploy_candidate(&user, query, 0).await.expect(200);
    let answer = user.post("functions/f/invoke?a=%20&version=3&b").await.expect(200).json();
    assert_eq!(answer["response_raw"], "a=%20&b");
    let printed = async || column(&user, "functions/f/logs?source=worker", "version").await.pop();
    assert_eq!(eventually("its worker's output is kept", printed).await, "3");
    naming(&user, "2").await.expect_error(400, "version 2");
    user.delete(CANDIDATE).await.expect(204);
    naming(&user, "3").await.expect_error(400, "version 3");
    user.delete(CANDIDATE).await.expect_error(404, "no candidate");
}

#[test]
async fn it_follows_the_functions_settings_until_another_version_is_active() {
    let user = shared().await.user();
    let shows = |side: &str| {
        format!(
            "import os\ndef main(e, c): return '{side} ' + c.function_name + os.getenv('A', '') + os.getenv('B', '')"
        )
    };
    user.create("f", Python, &shows("old")).await;
    let fields = json!({"code": shows("new"), "candidate_percent": 100, "env_vars": {"A": " a"}});
    assert_has(
        &user.put("functions/f/code").json(fields).await.expect(200).json(),
        json!({"candidate": {"version": "2"}}),
    );
    assert_eq!([output_of(&user, 1).await, output_of(&user, 2).await], ["old f a", "new f a"]);
    user.patch("functions/f").json(json!({"secrets": {"B": " hunter2"}, "memory_mb": 128})).await.expect(200);
    assert_eq!(answers(&user, 1).await, ["new f a hunter2"]);
    let function = user.get("functions/f").await.expect(200);
    assert!(!function.text().contains("hunter2"));
    user.patch("functions/f").json(function.json()).await.expect(200);
    user.patch("functions/f").json(json!({"description": "d", "secrets": {"B": null}})).await.expect(200);
    assert_eq!(answers(&user, 1).await, ["new f a"]);
    let usage = user.read(&format!("/v1/usage?{ALL_TIME}&by=function")).await;
    assert!(usage["rows"].as_array().unwrap().iter().all(|row| row["function"] == "f"), "{usage}");

    user.put_code("f", &says("fix")).await.expect(200);
    assert_eq!(answers(&user, 1).await, ["fix"]);
    set(&user, 2, 100).await.expect(200);
    user.post("functions/f/rollback").await.expect_error(409, "remove the candidate");
    assert_eq!([output_of(&user, 3).await, output_of(&user, 2).await], ["fix", "new f a"]);
    let rolled_back = user.post("functions/f/versions/1/activate").await.expect(200).json();
    assert_has(&rolled_back, json!({"active_version": "1", "candidate": null}));
}

#[test]
async fn what_cannot_be_a_candidate_is_refused_and_changes_nothing() {
    let user = shared().await.user();
    with_candidate(&user, 100).await;
    deploy_candidate(&user, "import missing\ndef main(): pass", 100).await.expect_error(400, "missing");
    deploy_candidate(&user, &says("old"), 5).await.expect_error(400, "active version's code");
    let app = json!({"code": "def app(environ, start): pass", "handler_style": "app", "candidate_percent": 5});
    user.patch("functions/f").json(app).await.expect_error(400, "both handlers");
    set(&user, 1, 5).await.expect_error(400, "active one");
    set(&user, 9, 5).await.expect_error(404, "9");
    for (fields, cause) in [
        (json!({"percent": 5}), "version is required"),
        (json!({"version": 2, "percent": 101}), "0 to 100"),
        (json!({"version": 2, "percent": 0.5}), "0 to 100"),
        (json!({"version": 2, "weight": 5}), "percent"),
    ] {
        user.put(CANDIDATE).json(fields).await.expect_error(400, cause);
    }
    user.delete(CANDIDATE).header("If-Match", "\"other\"").await.expect(412);
    assert_eq!(column(&user, "functions/f/versions", "version").await, ["2", "1"]);
    assert_eq!(answers(&user, 1).await, ["new"]);

    let fields = json!({"name": "g", "language": "python", "code": says("g"), "candidate_percent": 5});
    user.post("functions").json(fields).await.expect_error(400, "no active version");
    declare(&user, "g").await;
    let fields = json!({"code": says("g"), "candidate_percent": 5});
    user.patch("functions/g").json(fields).await.expect_error(409, "deploy one");
    user.patch("functions/g").json(json!({"candidate_percent": 5})).await.expect_error(400, "needs new code");
}

#[test]
async fn no_call_fails_while_a_candidate_comes_changes_and_is_promoted() {
    let user = shared().await.user();
    let slow = |text: &str| format!("import time\ndef main():\n    time.sleep(0.05)\n    return '{text}'");
    user.create_with("f", Python, &slow("old"), json!({"concurrency": 8})).await;
    let is_done = std::cell::Cell::new(false);
    let call = async || {
        while !is_done.get() {
            user.call("f").await.expect(200);
            let named = user.call("f").header("X-Console-Version", "2").await;
            assert!(named.status == 400 || (named.status, &*named.text()) == (200, "new"), "{named:?}");
        }
    };
    let release = async {
        deploy_candidate(&user, &slow("new"), 50).await.expect(200);
        assert_eq!(output_of(&user, 2).await, "new");
        user.patch("functions/f").json(json!({"env_vars": {"A": "1"}})).await.expect(200);
        user.delete(CANDIDATE).await.expect(204);
        set(&user, 2, 90).await.expect(200);
        assert_eq!(output_of(&user, 2).await, "new");
        user.post("functions/f/versions/2/activate").await.expect(200);
        is_done.set(true);
    };
    tokio::join!(call(), call(), release);
}

#[test]
async fn it_is_in_no_list_or_count_and_its_version_is_kept() {
    needs!(OwnServer);
    let settings = Server::builder().env("QUOTA_FUNCTIONS", "2").flag("--versions-kept", "1");
    let mut server = settings.start().await;
    let user = server.user();
    with_candidate(&user, 100).await;
    user.create("g", Python, &says("g")).await;
    user.patch("functions/g").json(json!({"code": says("h"), "candidate_percent": 0})).await.expect(200);
    user.post_code("h", &says("h")).await.expect(403);
    assert_eq!(user.names("functions").await, ["f", "g"]);
    assert_eq!(user.usage().await, [2, 2, 2, 0]);

    for _ in 0..2 {
        user.post("/v1/functions/g/versions")
            .form(form(&[], "code", zip(&[("main.py", &says("i"))])))
            .await
            .expect(201);
    }
    let is_pruned = async || Some(column(&user, "functions/g/versions", "version").await).filter(|it| it.len() < 4);
    assert_eq!(eventually("old versions are deleted", is_pruned).await, ["4", "2", "1"]);

    server.restart().await;
    assert_eq!(answers(&user, 1).await, ["new"]);
    user.delete("functions/f").await.expect(200);
    user.create("f", Python, &says("again")).await;
    assert_eq!(answers(&user, 1).await, ["again"]);
}

#[test]
async fn the_sweep_keeps_a_candidate_and_deletes_one_that_no_function_names() {
    needs!(FissionEngine, OwnServer);
    let cluster = exclusive().await;
    let server = cluster.server().sweeping("2s").start().await;
    let user = server.user();
    with_candidate(&user, 100).await;
    user.create("g", Python, &says("g")).await;
    user.patch("functions/g").json(json!({"code": says("h"), "candidate_percent": 0})).await.expect(200);
    let namespace = Namespace::of(&user, &cluster);
    let names = namespace.names("functions").await;
    assert!(names.len() == 4 && names[1].starts_with("f-candidate-"), "{names:?}");
    user.get(&format!("functions/{}", names[1])).await.expect(404);

    // As after the server's interpreter has changed: the call waits for a new Package.
    let function = namespace.get("functions/g").await;
    let record = function["metadata"]["annotations"]["fission-console/candidate"].as_str().unwrap();
    let outdated = record.replace(r#""built_for":null"#, r#""built_for":"2.7""#);
    assert_ne!(outdated, record);
    namespace.patch("functions/g", json!({"metadata": {"annotations": {"fission-console/candidate": outdated}}})).await;
    let is_packed_again = async || {
        assert_eq!(user.call("g").header("X-Console-Version", "2").await.expect(200).text(), "h");
        (!user.get("functions/g").await.text().contains(r#"\"2.7\""#)).then_some(())
    };
    eventually("the candidate is packed again", is_packed_again).await;
    assert_eq!(user.read("functions/g").await["version"], "1");

    // As after a crash that followed the write which removed it.
    namespace.patch("functions/g", json!({"metadata": {"annotations": {"fission-console/candidate": null}}})).await;
    namespace.wait_for_names("functions", &["f", &names[1], "g"]).await;
    namespace.wait_for_names("packages", &[&names[1], "f-pkg", "g-pkg"]).await;
    assert_eq!(answers(&user, 1).await, ["new"]);
    for name in ["f", "g"] {
        user.delete(&format!("functions/{name}")).await.expect(200);
    }
    namespace.wait_for_no_functions().await;
}

#[test]
async fn the_command_line_deploys_calls_and_ends_a_candidate() {
    let (shell, user) = Shell::new().await;
    shell.write("f/main.py", says("old"));
    shell.fails("deploy f --candidate 10", &["without --candidate"]).await;
    shell.ok("deploy f").await;
    shell.fails("candidate promote f", &["no candidate"]).await;
    shell.write("f/main.py", says("new"));
    // Too large for one request.
    shell.write("f/large.bin", random_bytes(200_000));
    let deployed = shell.json("deploy f --candidate 10%").await;
    assert_has(&deployed, json!({"version": "1", "candidate": {"version": "2", "percent": 10}}));
    assert_eq!([shell.ok("invoke f").await, shell.ok("invoke f --version 2").await], ["old", "new"]);
    assert_eq!(shell.json("logs f --version 2").await.as_array().unwrap().len(), 1);
    assert!(shell.ok("versions f").await.lines().nth(1).unwrap().contains("candidate"));

    shell.ok("candidate set f --percent 100").await;
    assert!(shell.ok("get f").await.contains("version 2, with 100% of the calls"));
    assert_eq!(answers(&user, 1).await, ["new"]);
    shell.fails("rollback f", &["remove the candidate", "by its number"]).await;
    shell.ok("candidate remove f").await;
    shell.fails("invoke f --version 2", &["does not run"]).await;
    shell.ok("candidate set f 2").await;
    shell.ok("candidate promote f").await;
    assert_eq!(shell.ok("invoke f").await, "new");
}

#[test]
async fn at_a_full_quota_a_candidate_does_not_cost_the_version_to_roll_back_to() {
    needs!(OwnServer);
    let server = Server::builder().env("QUOTA_STORED_BYTES", "100Ki").start().await;
    let user = server.user();
    let code = |text: &str| format!("# {}\n{}", hex::encode(random_bytes(8_000)), says(text));
    user.create("f", Python, &code("one")).await;
    assert_eq!(user.output("f").await, "one");
    user.put_code("f", &code("two")).await.expect(200);
    deploy_candidate(&user, &code("three"), 0).await.expect(200);
    assert_eq!(output_of(&user, 3).await, "three");
    for number in 0.. {
        let reply = user.post_code(&format!("g{number}"), &code("g")).await;
        if reply.status != 201 {
            reply.expect_error(403, "stored bytes");
            break;
        }
    }
    user.delete(CANDIDATE).await.expect(204);
    user.post_code("h", &code("h")).await;
    user.post("functions/f/rollback").await.expect(200);
    assert_eq!(user.output("f").await, "one");
}
