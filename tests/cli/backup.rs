//! `export` from one server, and `import` to another.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// A function as both APIs show it, less what belongs to its server or its tenant.
async fn snapshot(user: &Client, name: &str) -> String {
    let detail = user.read(&format!("functions/{name}")).await;
    let fields = "description language entrypoint handler_style timeout memory_mb env_vars code source_type route methods public public_route";
    let mut seen: Vec<_> = fields.split(' ').map(|field| format!("{field} {}", detail[field])).collect();
    seen.push(user.read(&format!("/v1/functions/{name}")).await["runtime"].to_string());
    for trigger in user.read(&format!("/v1/functions/{name}/triggers")).await.as_array().unwrap() {
        seen.push(["name", "type", "schedule", "enabled"].map(|field| trigger[field].to_string()).join(" "));
    }
    seen.sort();
    seen.join("\n").replace(&user.prefix(), "PREFIX")
}

#[test]
async fn everything_moves_to_another_server_and_tenant() {
    needs!(OwnServer, Node);
    let (from, old) = Shell::new().await;
    let settings = json!({"entrypoint": "hook.run", "route": "/hooks/{id}", "methods": ["PUT"], "public": true, "timeout": 9,
        "ttl": "3h", "memory_mb": 128, "description": "Вебхук", "env_vars": {"KEY": "a secret"}});
    old.create_with("hook", Python, "import os\r\ndef run(): return os.environ['KEY']", settings).await;
    let timer = json!({"name": "yearly", "functionName": "hook", "cron": "@yearly", "method": "PUT", "subpath": "/x", "enabled": false});
    old.post("timetriggers").json(timer).await.expect(201);
    from.write("big/main.py", says("big"));
    from.write("big/data.bin", random_bytes(200_000));
    fs::set_permissions(from.folder.join("big/data.bin"), fs::Permissions::from_mode(0o755)).unwrap();
    from.ok("deploy big").await;
    old.patch("/v1/triggers/big-route").json(json!({"enabled": false})).await.expect(200);
    for (name, runtime) in [("sum", "nodejs20"), ("empty", "python3.11")] {
        old.post("/v1/functions").json(json!({"name": name, "runtime": runtime})).await.expect(201);
    }
    let code = form(&[], "archive", zip(&[("handler.js", "exports.handle = (event, context) => event.a + 1")]));
    old.put("functions/sum/archive").form(code).await.expect(200);
    old.post("/v1/functions/sum/triggers").json(json!({"name": "open", "type": "http"})).await.expect(201);

    assert_eq!(from.json("export saved").await["done"], json!(["big", "empty", "hook", "sum"]));
    let mode = |path| from.folder.join(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("saved"), mode("saved/functions/hook/function.json")], [0o700, 0o600]);
    from.fails("export saved", &["not an empty folder"]).await;

    let server = Server::builder().start().await;
    let new = server.user();
    let to = Shell::of(&server, &new);
    for outcome in ["done", "unchanged"] {
        let outcomes = to.json(&format!("import '{}'", from.folder.join("saved").display())).await;
        assert_eq!(outcomes[outcome], json!(["big", "empty", "hook", "sum"]));
        for name in ["big", "empty", "hook", "sum"] {
            assert_eq!(snapshot(&new, name).await, snapshot(&old, name).await);
        }
    }
    assert_eq!(server.anonymous().put(&new.fn_path("hooks/7")).await.expect(200).text(), "a secret");
    assert_eq!(new.invoke("sum", json!({"a": 1})).await["response_raw"], "2");
    assert_has(&new.read("timetriggers/yearly").await, json!({"method": "PUT", "subpath": "/x"}));
    let [was, is] =
        [old.read("functions/hook").await, new.read("functions/hook").await].map(|it| instant(&it["expires_at"]));
    assert!((is - was).num_minutes().abs() < 5, "{was} became {is}");

    to.ok("export again").await;
    let data = to.folder.join("again/functions/big/files/data.bin");
    assert_eq!(data.metadata().unwrap().permissions().mode() & 0o777, 0o755);
    assert!(fs::read(data).unwrap() == fs::read(from.folder.join("big/data.bin")).unwrap());
}

#[test]
async fn a_faulty_export_is_refused_or_imported_as_far_as_it_goes() {
    let (shell, user) = Shell::new().await;
    for name in ["expired", "faulty", "good"] {
        user.create(name, Python, &says(name)).await;
    }
    shell.ok("export saved").await;
    shell.ok("delete expired faulty good").await;
    let edit = |file: &str, field: &str, value: Value| {
        let mut saved: Value = serde_json::from_slice(&fs::read(shell.folder.join(file)).unwrap()).unwrap();
        saved[field] = value;
        shell.write(file, format!("\u{feff}{saved}"));
    };
    edit("saved/functions/expired/function.json", "expires_at", json!("2020-01-01T00:00:00Z"));
    edit("saved/functions/faulty/function.json", "timeout", json!(999_999));
    shell.fails("import saved", &["expired is skipped", "faulty: timeout", "1 function failed"]).await;
    assert_eq!(shell.json("list").await.as_array().unwrap().len(), 1);
    assert_eq!(user.output("good").await, "good");

    edit("saved/export.json", "format", json!(2));
    shell.fails("import saved", &["format 2"]).await;
    shell.fails("import saved/functions", &["export.json"]).await;
}

#[test]
async fn a_function_that_differs_is_listed_and_left_alone_unless_overwritten() {
    let (shell, user) = Shell::new().await;
    let settings = json!({"public": true, "env_vars": {"KEY": "leaked", "SAME": "1"}});
    user.create_with("hook", Python, &says("hook"), settings).await;
    user.post("timetriggers")
        .json(json!({"name": "yearly", "functionName": "hook", "cron": "@yearly"}))
        .await
        .expect(201);
    for name in ["deleted", "edited", "same"] {
        user.create(name, Python, &says(name)).await;
    }
    shell.ok("export saved").await;
    let exported = snapshot(&user, "hook").await;
    for line in ["set hook -e KEY=rotated -e NEW=1 --private", "schedule pause yearly", "delete deleted"] {
        shell.ok(line).await;
    }
    user.put_code("edited", &says("fixed")).await.expect(200);
    let changed = snapshot(&user, "hook").await;

    let Ran { out, err } = shell.run("import saved", 1).await;
    let listed = "There already: same
Left alone: edited, which differs in code
Left alone: hook, which differs in public_route, variable KEY, variable NEW, schedule yearly
";
    assert!(out.starts_with("Imported 1 function ") && out.ends_with(listed), "{out}");
    assert!(err.contains("edited, hook") && err.contains("--overwrite"), "{err}");
    assert_eq!(snapshot(&user, "hook").await, changed);
    assert_eq!([user.output("edited").await, user.output("deleted").await], ["fixed", "deleted"]);

    assert_eq!(shell.json("import saved --overwrite").await["done"], json!(["edited", "hook"]));
    assert_eq!(snapshot(&user, "hook").await, exported);
    assert_eq!(user.read("functions/hook").await["version"], "1");
    assert_eq!(user.output("edited").await, "edited");
}

#[test]
async fn an_export_of_the_first_release_imports() {
    let (shell, user) = Shell::new().await;
    shell.write("saved/export.json", r#"{"exported_at": "2026-12-01T10:00:00Z", "format": 1}"#);
    shell.write("saved/functions/hook/files/main.py", says("hook"));
    let settings = json!({
        "description": "", "entrypoint": "main.main", "env_vars": {"KEY": "1"}, "expires_at": null,
        "handler_style": "fission", "http_triggers": {"open": true}, "language": "python", "memory_mb": 256,
        "namespace": "fission-0f7714caa03b0000", "public": false, "runtime": "python", "schedules": {},
        "route": {"enabled": true, "methods": ["GET"], "path": "/0f7714caa03b/hook"},
        "source_type": "code", "timeout": 60,
    });
    shell.write("saved/functions/hook/function.json", settings.to_string());
    assert_eq!(shell.json("import saved").await["done"], json!(["hook"]));
    assert_eq!(user.call("hook").await.expect(200).text(), "hook");
    // Its trigger is open, and its route is not.
    assert_has(
        &user.read("functions/hook").await,
        json!({"public": true, "public_route": false, "env_vars": {"KEY": "1"}}),
    );
    assert_eq!(shell.json("import saved").await["unchanged"], json!(["hook"]));
}

#[test]
async fn a_node_function_whose_export_is_missing_is_not_imported() {
    needs!(Node);
    let (shell, user) = Shell::new().await;
    let unnamed = "module.exports = async () => 'ok'";
    let working = [
        ("exported", "main.run", "exports.run = () => 'ok'"),
        ("own", "main.run", "module.exports = function run() { return 'ok' }"),
        ("usual", "main.handler", unnamed),
        ("word", "run", unnamed),
    ];
    for (name, entrypoint, code) in working.into_iter().chain([("old", "main.run", unnamed)]) {
        user.create_with(name, Node, code, json!({"entrypoint": entrypoint})).await;
    }
    shell.ok("export saved").await;
    shell.ok("delete exported own usual word old").await;
    shell.fails("import saved", &["old: main.js does not export run", "\"main.js\"", "1 function failed"]).await;
    user.get("functions/old").await.expect(404);
    for (name, ..) in working {
        assert_eq!(user.output(name).await, "ok");
    }

    let settings = "saved/functions/old/function.json";
    shell.write(settings, fs::read_to_string(shell.folder.join(settings)).unwrap().replace("main.run", "main.js"));
    assert_eq!(shell.json("import saved").await["done"], json!(["old"]));
    assert_eq!(user.output("old").await, "ok");
}
