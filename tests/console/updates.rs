//! The three PUTs and PATCH.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use chrono::{TimeDelta, Utc};
use futures_util::future::join_all;

use super::handlers::*;
use crate::support::*;

async fn put_code(user: &Client, name: &str, code: &str) -> String {
    let answer = user.put_code(name, code).await.expect(200).json();
    assert_eq!(answer["updated"], true);
    answer["package"].as_str().unwrap().to_owned()
}

async fn patch(user: &Client, fields: Value) -> Value {
    user.patch("functions/hello").json(fields).await.expect(200).json()
}

#[test]
async fn new_code_comes_in_a_new_package_and_the_rest_stays() {
    let user = shared().await.user();
    let settings = json!({"route": "/api/hello", "methods": ["PUT"], "timeout": 30, "public": true});
    let created = user.create_with("hello", Python, &says("old"), merged(settings.clone(), json!({"ttl": "1d"}))).await;
    let created_at = user.read("functions/hello").await["created_at"].clone();

    let package = put_code(&user, "hello", &says("new")).await;
    assert_eq!(package.strip_prefix("hello-pkg-").map(str::len), Some(6), "{package}");
    let read = user.read("functions/hello").await;
    assert_has(&read, settings);
    assert_has(
        &read,
        json!({"code": says("new"), "package": package, "created_at": created_at,
        "expires_at": created["expires_at"]}),
    );
    assert_eq!(user.output("hello").await, "new");
    let old_package_goes = async || (user.usage().await == [1, 1, 1, 0]).then_some(());
    if !on_fission() {
        eventually("the old package goes", old_package_goes).await;
    }
}

#[test]
async fn a_call_after_an_update_runs_the_new_code_and_none_fails_meanwhile() {
    let user = shared().await.user();
    user.create("hello", Python, &says("0")).await;
    let done = AtomicBool::new(false);
    let updates = async {
        for round in (1..=20).map(|round| round.to_string()) {
            put_code(&user, "hello", &says(&round)).await;
            assert_eq!(user.call("hello").await.expect(200).text(), round);
        }
        done.store(true, Relaxed);
    };
    let calls = async {
        let mut latest = 0;
        while !done.load(Relaxed) {
            let round: u32 = user.output("hello").await.parse().unwrap();
            assert!(round >= latest, "round {round} answered after round {latest}");
            latest = round;
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    tokio::join!(updates, calls);
}

#[test]
async fn concurrent_updates_leave_one_consistent_function() {
    let user = user_with_hello().await;
    let versions = ["a", "b", "c", "d"].map(says);
    let packages = join_all(versions.iter().map(|code| put_code(&user, "hello", code)));
    let (packages, _) = tokio::join!(packages, patch(&user, json!({"timeout": 33})));
    let read = user.read("functions/hello").await;
    let winner = packages.iter().position(|package| read["package"] == *package).unwrap();
    assert_has(&read, json!({"code": versions[winner], "timeout": 33}));
    assert_eq!(says(&user.output("hello").await), versions[winner]);
}

#[test]
async fn the_longest_names_get_distinct_packages_of_63_characters() {
    let user = shared().await.user();
    let mut packages = Vec::new();
    for name in ["a", "b"].map(|last| "x".repeat(56) + last) {
        user.create(&name, Python, &says("old")).await;
        packages.push(put_code(&user, &name, &says(&name)).await);
        assert_eq!(user.call(&name).await.expect(200).text(), name);
    }
    assert_eq!([packages[0].len(), packages[1].len()], [63, 63]);
    assert_ne!(packages[0], packages[1]);
}

#[test]
async fn code_and_archives_replace_each_other() {
    let user = user_with_hello().await;
    let code = "import os\ndef run(): return str(os.path.exists(os.path.dirname(__file__) + '/extra.txt'))";
    let archive = zip(&[("app.py", code), ("extra.txt", "x")]);
    let put = user.put("functions/hello/archive").form(form(&[("entrypoint", "app.run")], "archive", archive));
    let answer = put.await.expect(200).json();
    assert_eq!(answer["updated"], true);
    assert_has(
        &user.read("functions/hello").await,
        json!({"source_type": "archive", "code": "",
        "archive_filename": "code.zip", "entrypoint": "app.run", "package": answer["package"]}),
    );
    assert_eq!(user.output("hello").await, "True");

    put_code(&user, "hello", code).await;
    assert_has(
        &user.read("functions/hello").await,
        json!({"source_type": "code", "code": code, "archive_filename": "", "entrypoint": "app.run"}),
    );
    assert_eq!(user.output("hello").await, "False");
}

#[test]
async fn a_timeout_changes_only_when_one_is_given() {
    let user = user_with_hello().await;
    for (path, timeout, expected) in [
        ("timeout", json!(900), 900),
        ("timeout", json!("45"), 45),
        ("timeout", json!(0), 45),
        ("code", json!(20), 20),
        ("code", json!(0), 20),
        ("code", json!(""), 20),
        ("code", json!(null), 20),
    ] {
        let body =
            if path == "code" { json!({"code": says("x"), "timeout": timeout}) } else { json!({"timeout": timeout}) };
        let answer = user.put(&format!("functions/hello/{path}")).json(body).await.expect(200).json();
        if path == "timeout" {
            assert_has(&answer, json!({"updated": true, "timeout": expected}));
        }
        let stored = json!({"timeout": expected, "raw": {"spec": {"functionTimeout": expected}}});
        assert_has(&user.read("functions/hello").await, stored);
    }
}

#[test]
async fn a_new_entrypoint_serves_the_next_call() {
    let user = shared().await.user();
    user.create("hello", Python, &["main", "second", "third"].map(|name| named(Python, name, name)).concat()).await;
    assert_eq!(user.output("hello").await, "main");
    user.put("functions/hello/timeout").json(json!({"timeout": 30, "entrypoint": "main.second"})).await.expect(200);
    assert_eq!(user.output("hello").await, "second");
    assert_eq!(patch(&user, json!({"entrypoint": "main.third"})).await["entrypoint"], "main.third");
    assert_eq!(user.output("hello").await, "third");
}

#[test]
async fn patch_moves_opens_and_closes_a_route() {
    let (user, nobody) = (user_with_hello().await, shared().await.anonymous());
    user.call("hello").await.expect(200);
    let patched = patch(&user, json!({"route": "/moved", "methods": ["POST"], "public": true})).await;
    assert_has(&patched, json!({"route": "/moved", "methods": ["POST"], "public": true, "code": says("hello")}));
    assert_eq!(patched["url"], user.read("functions/hello").await["url"]);
    user.call("hello").await.expect_error(404, "");
    user.call("moved").await.expect_error(405, "");
    assert_eq!(nobody.post(&user.fn_path("moved")).await.expect(200).text(), "hello");

    assert_has(&patch(&user, json!({"public": false})).await, json!({"route": "/moved", "methods": ["POST"]}));
    nobody.post(&user.fn_path("moved")).await.expect_error(401, "token");
}

#[test]
async fn patch_sets_keeps_and_removes_a_ttl() {
    let user = user_with_hello().await;
    for (ttl, minutes) in [("15m", 15), ("12h", 720), ("2d", 2880), ("1h30m", 90), ("3650d", 3650 * 1440)] {
        let expires_at = patch(&user, json!({"ttl": ttl})).await["expires_at"].clone();
        let drift = instant(&expires_at) - (Utc::now() + TimeDelta::minutes(minutes));
        assert!(drift.abs() < TimeDelta::minutes(5), "{ttl} expires at {expires_at}");
        assert_eq!(patch(&user, json!({"timeout": 9})).await["expires_at"], expires_at);
    }
    assert_has(&patch(&user, json!({"ttl": null})).await, json!({"expires_at": null}));
}

#[test]
async fn variables_reach_the_function_and_stay_out_of_its_objects() {
    let user = shared().await.user();
    let code = "import os\ndef main(): return os.environ.get('GREETING', 'unset')";
    let secret = "s3cret 'значение' $HOME\n";
    user.create_with("hello", Python, code, json!({"env_vars": {"GREETING": secret}})).await;
    assert_eq!(user.output("hello").await, secret);
    assert!(!user.get("functions").await.expect(200).text().contains("s3cret"));
    put_code(&user, "hello", code).await;
    assert_eq!(user.output("hello").await, secret);
    patch(&user, json!({"env_vars": {"GREETING": "changed"}})).await;
    assert_eq!(user.output("hello").await, "changed");
    patch(&user, json!({"env_vars": {"GREETING": null}})).await;
    assert_eq!(user.output("hello").await, "unset");
}

const SHOWS_VARIABLES: &str =
    "import os\ndef main(): return {k: v for k, v in os.environ.items() if k.startswith('V_')}";

/// What the function sees, which must be what the API shows.
async fn variables(user: &Client) -> Value {
    let seen: Value = serde_json::from_str(&user.output("hello").await).unwrap();
    assert_eq!(user.read("functions/hello").await["env_vars"], seen);
    seen
}

#[test]
async fn a_patch_merges_variables_and_a_put_replaces_them() {
    let user = shared().await.user();
    user.create_with("hello", Python, SHOWS_VARIABLES, json!({"env_vars": {"V_A": "1", "V_B": "1", "V_C": "1"}})).await;
    patch(&user, json!({"env_vars": {"V_A": "2", "V_C": null, "V_D": "", "V_NEVER_SET": null}})).await;
    patch(&user, json!({"env_vars": {}})).await;
    assert_eq!(variables(&user).await, json!({"V_A": "2", "V_B": "1", "V_D": ""}));

    let code = json!({"code": SHOWS_VARIABLES, "env_vars": {"V_CODE": "1", "V_A": null}});
    user.put("functions/hello/code").json(code).await.expect(200);
    assert_eq!(variables(&user).await, json!({"V_CODE": "1"}));
    let archive = form(&[("env_vars", r#"{"V_ZIP": "1"}"#)], "archive", zip(&[("main.py", SHOWS_VARIABLES)]));
    user.put("functions/hello/archive").form(archive).await.expect(200);
    assert_eq!(variables(&user).await, json!({"V_ZIP": "1"}));
    user.put("/v1/functions/hello").json(json!({"env_vars": {}})).await.expect(200);
    assert_eq!(variables(&user).await, json!({}));
}

#[test]
async fn clients_that_each_add_a_variable_all_keep_theirs() {
    let user = shared().await.user();
    user.create("hello", Python, SHOWS_VARIABLES).await;
    let names: Vec<_> = (0..6).map(|client| format!("V_{client}")).collect();
    let additions = join_all(names.iter().map(|name| patch(&user, json!({"env_vars": {name: "set"}}))));
    tokio::join!(additions, put_code(&user, "hello", SHOWS_VARIABLES));
    assert_eq!(variables(&user).await, Value::from_iter(names.into_iter().map(|name| (name, "set"))));
}

#[test]
async fn the_limit_on_variables_counts_those_that_a_patch_keeps() {
    let user = shared().await.user();
    let large = "x".repeat(40_000);
    user.create_with("hello", Python, SHOWS_VARIABLES, json!({"env_vars": {"V_A": large}})).await;
    user.patch("functions/hello")
        .json(json!({"env_vars": {"V_B": large}, "timeout": 5}))
        .await
        .expect_error(400, "64 KB");
    assert_has(&user.read("functions/hello").await, json!({"timeout": 60}));
    assert_eq!(variables(&user).await, json!({"V_A": large}));
    patch(&user, json!({"env_vars": {"V_A": null, "V_B": large}})).await;
    assert_eq!(variables(&user).await, json!({"V_B": large}));
}

#[test]
async fn a_refused_update_changes_nothing() {
    let user = user_with_hello().await;
    user.create_with("other", Python, &says("other"), json!({"route": "/taken"})).await;
    let before = user.read("functions/hello").await;
    for (method, path, body, status, cause) in [
        ("PUT", "/code", json!({"code": " \n"}), 400, "code"),
        ("PUT", "/code", json!({"timeout": 5}), 400, "code"),
        ("PUT", "/code", json!({"code": says("new"), "timeout": 901}), 400, "900"),
        ("PUT", "/timeout", json!({"timeout": -5}), 400, "timeout"),
        ("PATCH", "", json!({"timeout": 5, "ttl": "0d"}), 400, "ttl"),
        ("PATCH", "", json!({"timeout": 5, "route": "/a/../b"}), 400, "route"),
        ("PATCH", "", json!({"timeout": 5, "route": "/taken"}), 409, "/taken"),
    ] {
        user.request(method, &format!("functions/hello{path}")).json(body).await.expect_error(status, cause);
    }
    user.put("functions/hello/archive").form(form(&[], "archive", "not a zip")).await.expect_error(400, "zip");
    let after = user.read("functions/hello").await;
    for field in ["code", "package", "timeout", "route", "expires_at", "updated_at"] {
        assert_eq!(after[field], before[field], "{field}");
    }
    assert_eq!(user.call("hello").await.expect(200).text(), "hello");
}

#[test]
async fn a_patch_may_repeat_the_name_and_language_but_not_change_them() {
    let user = shared().await.user();
    user.create("hello", Python, &says("hello")).await;
    let patch = |fields| user.patch("functions/hello").json(fields);
    patch(json!({"name": "other"})).await.expect_error(400, "name cannot be changed");
    patch(json!({"language": "ruby"})).await.expect_error(400, "cannot change its language");
    let same = patch(json!({"name": "hello", "language": "python", "timeout": 7})).await.expect(200).json();
    assert_has(&same, json!({"name": "hello", "language": "python", "timeout": 7}));
}
