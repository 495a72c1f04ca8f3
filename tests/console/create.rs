//! Creating, reading and deleting functions.

use chrono::{TimeDelta, Utc};
use futures_util::future::join_all;
use reqwest::multipart::{Form, Part};

use super::handlers::*;
use crate::support::*;

const MB: usize = 1 << 20;

async fn assert_lifecycle(language: Language) {
    needs!(language);
    let user = shared().await.user();
    let (environment, route) = (format!("{language}-env"), format!("/{}/hello", user.prefix()));
    let code = says_in(language, "from code");

    let created = user.create("hello", language, &code).await;
    let common = json!({"name": "hello", "namespace": user.namespace(), "environment": environment,
        "package": "hello-pkg", "route": route, "source_type": "code", "expires_at": null});
    assert_has(&created, common.clone());
    assert_eq!(created["httptrigger"], "hello-route");
    assert!(created["url"].as_str().unwrap().ends_with(&format!("/fn{route}")), "{created}");
    assert_eq!(user.output("hello").await, "from code");
    assert_eq!(user.call("hello").await.expect(200).text(), "from code");

    let read = user.read("functions/hello").await;
    let entrypoint = ["main.main", "main", "Handler", "handler", "handler"][language as usize];
    assert_has(&read, common);
    assert_has(
        &read,
        json!({"entrypoint": entrypoint, "timeout": 60, "code": code, "archive_filename": "",
        "methods": ["GET"], "public": false, "url": created["url"]}),
    );

    let archive = zip(&[(&format!("main.{}", language.extension()), says_in(language, "from a zip"))]);
    assert_eq!(user.upload("zipped", language, &archive, &[]).await.expect(201).json()["source_type"], "archive");
    assert_eq!(user.output("zipped").await, "from a zip");

    let archive = zip(&[(&format!("app.{}", language.extension()), named(language, "Greet", "by name"))]);
    let form = form(&[("entrypoint", "app.Greet")], "archive", archive);
    user.put("functions/hello/archive").form(form).await.expect(200);
    assert_eq!(user.output("hello").await, "by name");

    let deleted = user.delete("functions/zipped").await.expect(200).json();
    assert_has(&deleted, json!({"deleted": true, "name": "zipped", "package": "zipped-pkg"}));
    assert_eq!(user.output("hello").await, "by name", "the environment stays while a function uses it");
}

#[test]
async fn python_from_code_and_zip() {
    assert_lifecycle(Python).await;
}

#[test]
async fn node_from_code_and_zip() {
    assert_lifecycle(Node).await;
}

#[test]
async fn go_from_code_and_zip() {
    assert_lifecycle(Go).await;
}

#[test]
async fn php_from_code_and_zip() {
    assert_lifecycle(Php).await;
}

#[test]
async fn ruby_from_code_and_zip() {
    assert_lifecycle(Ruby).await;
}

#[test]
async fn lists_hold_whole_kubernetes_objects() {
    let user = shared().await.user();
    assert_eq!(user.read("functions").await, json!([]));
    user.create_with("hello", Python, &says("hello"), json!({"timeout": 45})).await;
    let object = json!({"apiVersion": "fission.io/v1", "kind": "Function",
        "metadata": {"name": "hello", "namespace": user.namespace()},
        "spec": {"environment": {"name": "python-env"}, "package": {"packageref": {"name": "hello-pkg"}},
                 "functionTimeout": 45}});
    let (list, read) = (user.read("functions").await, user.read("functions/hello").await);
    assert_eq!(list.as_array().unwrap().len(), 1);
    assert_has(&list[0], object.clone());
    assert_has(&read["raw"], object);
    for time in [&read["created_at"], &read["updated_at"], &list[0]["metadata"]["creationTimestamp"]] {
        assert!((Utc::now() - instant(time)).abs() < TimeDelta::minutes(10), "{time}");
    }
}

#[test]
async fn a_form_takes_its_fields_in_any_order() {
    let user = shared().await.user();
    let archive = Part::bytes(zip(&[("app.py", named(Python, "run", "ran"))])).file_name("мой архив.zip");
    let fields = [
        ("environment", "python-env"),
        ("methods", "GET, POST"),
        ("entrypoint", "app.run"),
        ("timeout", "30"),
        ("route", "/api/run"),
        ("ttl", "1d"),
        ("public", "true"),
        ("name", "hello"),
    ];
    let form =
        fields.into_iter().fold(Form::new().part("archive", archive), |form, (name, text)| form.text(name, text));
    let created = user.post("functions").form(form).await.expect(201).json();
    assert!(instant(&created["expires_at"]) > Utc::now());
    assert_has(
        &user.read("functions/hello").await,
        json!({"environment": "python-env", "methods": ["GET", "POST"],
        "entrypoint": "app.run", "timeout": 30, "route": "/api/run", "public": true, "code": "",
        "source_type": "archive", "archive_filename": "мой архив.zip"}),
    );
    assert_eq!(user.output("hello").await, "ran");
}

#[test]
async fn a_bad_field_is_named_and_leaves_nothing_behind() {
    let user = shared().await.user();
    let long_name = "a".repeat(58);
    for (field, values) in [
        ("name", json!([null, "", "Hello", "-a", "a-", "a_b", "a.b", "a/b", "a b", "имя", long_name])),
        ("language", json!([null, "", "cobol"])),
        ("code", json!([null, "", " \n\t"])),
        ("entrypoint", json!(["../x.main", "main.a b", "a\nb"])),
        ("timeout", json!([-1, 901, 1.5, "soon", 1e30])),
        ("ttl", json!(["0d", "-1h", "99z", "abc", "30s", "15", "1w", "1.5h", "3654d", "9999999999d", "١m"])),
        ("memory_mb", json!([-1, 1, "much", 10_000_000])),
    ] {
        for value in values.as_array().unwrap() {
            user.post("functions").json(function(json!({field: value}))).await.expect_error(400, field);
        }
    }
    user.post("functions").json(function(json!({"methods": ["GET", "FETCH"]}))).await.expect_error(400, "FETCH");
    user.post("functions").json(function(json!({"env_vars": {"A=B": "x"}}))).await.expect_error(400, "A=B");
    user.upload("hello", Python, b"not a zip", &[]).await.expect_error(400, "zip");
    assert_eq!(user.usage().await, [0; 4]);
}

#[test]
async fn a_name_is_taken_once() {
    let user = shared().await.user();
    let create = |text: usize| user.post("functions").json(function(json!({"code": says(&text.to_string())})));
    let replies = join_all((0..8).map(|text| create(text).into_future())).await;
    let winner = replies.iter().position(|reply| reply.status == 201).expect("one create succeeds");
    for (_, reply) in replies.into_iter().enumerate().filter(|(index, _)| *index != winner) {
        reply.expect_error(409, "hello");
    }
    assert_eq!(user.output("hello").await, winner.to_string());
    assert_eq!(user.usage().await, [1, 1, 1, 0]);
}

#[test]
async fn a_megabyte_of_code_runs_and_a_byte_more_is_refused() {
    let user = shared().await.user();
    let handler = says("big") + "# ";
    let code = format!("{handler}{}", noise(MB - handler.len()));
    user.create("big", Python, &code).await;
    assert_eq!(user.output("big").await, "big");
    assert!(user.read("functions/big").await["code"] == code);
    user.post("functions").json(function(json!({"code": format!("{code}x")}))).await.expect_error(400, "1 MB");
    user.put("functions/big/code").json(json!({"code": format!("{code}x")})).await.expect_error(400, "1 MB");
}

#[test]
async fn the_code_limit_counts_the_text_and_not_its_escapes() {
    let user = shared().await.user();
    user.create("escaped", Python, &format!("{}# {}", says("ran"), "\u{1}".repeat(MB - 100))).await;
    assert_eq!(user.output("escaped").await, "ran");
}

#[test]
async fn an_archive_over_100_kb_is_413_packed_or_unpacked() {
    let user = shared().await.user();
    let code = says("hello");
    let with_data = |data: String| zip(&[("main.py", code.clone()), ("data.txt", data)]);
    let bytes_left = 102_400 - code.len();
    user.upload("packed", Python, &with_data(noise(200_000)), &[]).await.expect_error(413, "100 KB");
    user.upload("unpacked", Python, &with_data("0".repeat(bytes_left + 1)), &[]).await.expect_error(413, "100 KB");
    assert_eq!(user.usage().await, [0; 4]);
    user.upload("full", Python, &with_data("0".repeat(bytes_left)), &[]).await.expect(201);
}

#[test]
async fn go_that_does_not_compile_names_its_line_and_changes_nothing() {
    needs!(Go);
    let user = shared().await.user();
    let broken = says_in(Go, "new").replace("w.Write", "undefinedName");
    let refused = user.post("functions").json(function(json!({"language": "go", "code": broken}))).await;
    let refused = refused.expect_error(400, "undefinedName").expect_error(400, ".go:6");
    assert_eq!(refused.json()["code"], "build_failed");
    eventually("nothing is left", async || (user.usage().await == [0; 4]).then_some(())).await;

    user.create("hello", Go, &says_in(Go, "old")).await;
    user.put("functions/hello/code").json(json!({"code": broken})).await.expect_error(400, "undefinedName");
    assert_eq!(user.output("hello").await, "old");
    assert_eq!(user.read("functions/hello").await["code"], says_in(Go, "old"));
}

#[test]
async fn delete_removes_all_that_belongs_to_the_function() {
    let user = user_with_hello().await;
    user.create("other", Python, &says("other")).await;
    user.put_code("hello", &says("second")).await.expect(200);
    user.post("timetriggers").json(trigger(json!({}))).await.expect(201);
    user.post("timetriggers").json(trigger(json!({"name": "kept", "functionName": "other"}))).await.expect(201);
    user.call("hello").await.expect(200);

    user.delete("functions/hello").await.expect(200);
    user.delete("functions/hello").await.expect_error(404, "hello");
    user.get("functions/hello").await.expect_error(404, "hello");
    user.post("functions/hello/invoke").await.expect_error(404, "hello");
    user.call("hello").await.expect_error(404, "");
    assert_eq!(user.names("functions").await, ["other"]);
    assert_eq!(user.names("timetriggers").await, ["kept"]);
    eventually("one of each is left", async || (user.usage().await == [1; 4]).then_some(())).await;
}

#[test]
async fn a_deleted_name_is_free_at_once() {
    let user = shared().await.user();
    for round in ["first", "second", "third"] {
        user.create("hello", Python, &says(round)).await;
        assert_eq!(user.call("hello").await.expect(200).text(), round);
        user.delete("functions/hello").await.expect(200);
    }
}

#[test]
async fn a_name_cannot_take_the_place_of_an_id_or_a_trigger() {
    let (user, code) = (shared().await.user(), "def main(): pass");
    user.create("first", Python, code).await;
    let timer = json!({"name": "second-route", "functionName": "first", "cron": "@yearly"});
    user.post("timetriggers").json(timer).await.expect(201);
    for name in [user.read("functions/first").await["id"].take(), json!("second")] {
        let function = json!({"name": name, "language": "python", "code": code});
        user.post("functions").json(function).await.expect_error(409, "already exists");
    }
}

#[test]
async fn json_is_bounded_by_its_values_and_not_by_what_its_strings_hold() {
    let user = shared().await.user();
    user.post("functions").json(json!({"x": vec![0; 60_000]})).await.expect_error(400, "JSON values");
    user.create("commas", Python, &format!("# \"{}\ndef main(): pass", ",".repeat(60_000))).await;
}
