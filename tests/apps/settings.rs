//! What makes a function an application, and the settings that follow from that.

use crate::support::*;
use crate::v1::{declare, settled, upload};

const ALL_METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// Answers with the method and the path that it sees.
const FLASK: &str = "from flask import Flask, request
app = Flask(__name__)
app.before_request(lambda: f'{request.method} {request.path}')
";

async fn patch(user: &Client, name: &str, fields: Value) -> Value {
    user.patch(&format!("functions/{name}")).json(fields).await.expect(200).json()
}

async fn roll_back(user: &Client, name: &str) -> Value {
    user.post(&format!("functions/{name}/rollback")).await.expect(200);
    user.read(&format!("functions/{name}")).await
}

#[test]
async fn concurrency_is_from_1_to_1000_and_1_in_php() {
    let user = shared().await.user();
    user.create("f", Python, &says("a")).await;
    assert_has(&user.read("functions/f").await, json!({"concurrency": 1, "advice": null}));
    for calls in [0, 1001] {
        user.patch("functions/f").json(json!({"concurrency": calls})).await.expect_error(400, "from 1 to 1000");
    }
    assert_has(&patch(&user, "f", json!({"concurrency": "1000"})).await, json!({"concurrency": 1000, "version": "1"}));
    assert_has(&user.read("/v1/functions/f").await, json!({"concurrency": 1000, "advice": null}));
    assert_eq!(user.output("f").await, "a");

    needs!(Php);
    let php = json!({"name": "p", "runtime": "php", "concurrency": 2});
    user.post("/v1/functions").json(php).await.expect_error(400, "one call at a time");
    user.create("p", Php, &says_in(Php, "a")).await;
    user.patch("functions/p").json(json!({"concurrency": 2})).await.expect_error(400, "one call at a time");
}

#[test]
async fn a_create_that_names_no_style_finds_an_application() {
    let user = shared().await.user();
    for language in languages() {
        let (file, code, entrypoint) = match language {
            Python => ("shop/web/main.py", FLASK, "web.main:app"),
            Node => ("shop/server.js", "require('http').createServer((_, res) => res.end()).listen(80)", "server.js"),
            Go => ("shop/main.go", "package main\nimport \"net/http\"\nvar App = http.NewServeMux()", "App"),
            Php => ("shop/public/index.php", "<?php echo 1;", "public/index.php"),
            Ruby => ("shop/config.ru", "run ->(env) { [200, {}, []] }", "config.ru"),
        };
        let name = language.name();
        user.upload(name, language, &zip(&[(file, code), ("shop/README", "")]), &[]).await.expect(201);
        let concurrency = if language == Php { 1 } else { 256 };
        assert_has(
            &user.read(&format!("functions/{name}")).await,
            json!({"handler_style": "app", "entrypoint": entrypoint, "concurrency": concurrency, "methods": ALL_METHODS}),
        );
    }
}

#[test]
async fn a_named_style_and_a_usual_handler_each_prevent_the_search() {
    let user = shared().await.user();
    user.create_with("named", Python, FLASK, json!({"handler_style": "fission"})).await;
    user.create("both", Python, &format!("{FLASK}{}", says("handler"))).await;
    for name in ["named", "both"] {
        let expected = json!({"handler_style": "fission", "entrypoint": "main.main", "methods": ["GET"]});
        assert_has(&user.read(&format!("functions/{name}")).await, expected);
    }
    assert_eq!(user.output("both").await, "handler");
    let archive = form(&[], "archive", zip(&[("web.py", FLASK), ("other.py", "")]));
    user.put("functions/both/archive")
        .form(archive)
        .await
        .expect_error(400, "handler_style to app and entrypoint to web:app");
}

#[test]
async fn the_first_upload_finds_an_application_unless_a_style_was_named() {
    let user = shared().await.user();
    declare(&user, "found").await;
    for fields in [json!({"name": "careful", "concurrency": 1}), json!({"name": "named", "handler_style": "event"})] {
        let mut fields = fields;
        fields["runtime"] = "python".into();
        user.post("/v1/functions").json(fields).await.expect(201);
    }
    for (name, expected) in [
        ("found", json!({"handler_style": "app", "entrypoint": "handler:app", "concurrency": 256})),
        ("careful", json!({"handler_style": "app", "concurrency": 1})),
        ("named", json!({"handler_style": "event", "entrypoint": "handler.handle"})),
    ] {
        upload(&user, name, &[("handler.py", FLASK)]).await;
        assert_has(&settled(&user, name).await, expected);
    }
}

#[test]
async fn an_application_takes_every_method_and_path_unless_methods_are_named() {
    let user = shared().await.user();
    let url = user.create("web", Python, FLASK).await["url"].as_str().unwrap().to_owned();
    assert!(url.ends_with("/web"), "{url}");
    assert_eq!(user.delete(&format!("{url}/a/b")).await.expect(200).text(), "DELETE /a/b");
    assert_eq!(user.get(&url).await.expect(200).text(), "GET /");

    user.create_with("shop", Python, FLASK, json!({"route": "/shop", "methods": ["GET"]})).await;
    user.create_with("cart", Python, &says("cart"), json!({"route": "/shop/cart"})).await;
    assert_eq!(user.get("/fn/shop/items").await.expect(200).text(), "GET /items");
    assert_eq!(user.get("/fn/shop/cart").await.expect(200).text(), "cart");
    user.post("/fn/shop/items").await.expect(405);
    user.patch("functions/cart").json(json!({"route": "/shop/*"})).await.expect_error(409, "taken");
}

#[test]
async fn a_rollback_brings_back_the_style_and_what_follows_it() {
    let user = shared().await.user();
    user.create_with("f", Python, &says("handler"), json!({"handler_style": "event"})).await;
    let handler = json!({"handler_style": "event", "entrypoint": "main.main", "concurrency": 1, "methods": ["GET"]});
    let app = json!({"handler_style": "app", "entrypoint": "main:app", "concurrency": 256, "methods": ALL_METHODS});
    let changed = patch(&user, "f", json!({"code": FLASK, "handler_style": "app"})).await;
    assert_has(&changed, app.clone());
    assert_eq!(user.put(&user.fn_path("f/x")).await.expect(200).text(), "PUT /x");
    // What is sent back whole names nothing.
    assert_eq!(patch(&user, "f", changed).await["version"], "2");

    assert_has(&roll_back(&user, "f").await, handler);
    assert_eq!(user.call("f").await.expect(200).text(), "handler");
    user.call("f/x").await.expect(404);
    let styles = crate::v1::column(&user, "functions/f/versions", "handler_style").await;
    assert_eq!(styles, ["app", "event"]);

    assert_has(&patch(&user, "f", json!({"activate": 2})).await, app);
    patch(&user, "f", json!({"concurrency": 8, "methods": ["PUT"]})).await;
    assert_has(&roll_back(&user, "f").await, json!({"handler_style": "event", "concurrency": 8, "methods": ["PUT"]}));
}

#[test]
async fn a_change_of_style_alone_makes_a_version_and_finds_its_entrypoint() {
    let user = shared().await.user();
    user.create("f", Python, &format!("{FLASK}{}", says("handler"))).await;
    let app = patch(&user, "f", json!({"handler_style": "app"})).await;
    assert_has(&app, json!({"entrypoint": "main:app", "version": "2"}));
    assert_eq!(user.output("f").await, "POST /");
    let handler = patch(&user, "f", json!({"handler_style": "fission"})).await;
    assert_has(&handler, json!({"entrypoint": "main.main", "version": "3"}));
    assert_eq!(user.output("f").await, "handler");
}

#[test]
async fn a_rollback_calls_a_node_handler_as_it_was_called() {
    needs!(Node);
    let user = shared().await.user();
    user.create("f", Node, "module.exports = async (context) => context.request.method").await;
    patch(&user, "f", json!({"code": "module.exports = async (event) => event.word", "handler_style": "event"})).await;
    assert_eq!(user.invoke("f", json!({"word": "hi"})).await["response_raw"], "hi");
    assert_eq!(roll_back(&user, "f").await["handler_style"], "fission");
    assert_eq!(user.output("f").await, "POST");
}

#[test]
async fn a_patch_activates_a_version_together_with_settings() {
    let user = shared().await.user();
    user.create("f", Python, &says("one")).await;
    user.put_code("f", &says("two")).await.expect(200);
    let both = json!({"activate": 1, "code": says("three")});
    user.patch("functions/f").json(both.clone()).await.expect_error(400, "send none with activate");
    user.put("functions/f/code").json(both).await.expect_error(400, "only a PATCH");
    user.patch("functions/f").json(json!({"activate": 9, "timeout": 7})).await.expect_error(404, "version");
    assert_has(&user.read("functions/f").await, json!({"version": "2", "timeout": 60}));
    assert_has(&patch(&user, "f", json!({"activate": 1, "timeout": 7})).await, json!({"version": "1", "timeout": 7}));
    assert_eq!(user.output("f").await, "one");
}

#[test]
async fn lint_takes_the_entrypoints_of_applications() {
    let user = shared().await.user();
    let files = [("main.py", FLASK), ("config.ru", "run App"), ("server.js", "start()"), ("public/index.php", "<?php")];
    for (entrypoint, style, ok, output) in [
        ("main:app", "", true, "main.py defines the application app"),
        ("main.main", "", true, "main.py defines the application app"),
        ("main.main", "app", true, "main.py defines the application app"),
        ("main:create_app()", "", false, "does not define the application create_app()"),
        ("config.ru", "", true, "config.ru is run as an application"),
        ("public/index.php", "app", true, "is run as an application"),
        ("server.js", "app", true, "server.js is run as an application"),
        ("server.js", "", false, "default export"),
    ] {
        let fields = form(&[("entrypoint", entrypoint), ("handler_style", style)], "archive", zip(&files));
        let report = user.post("ai/lint-archive").form(fields).await.expect(200).json();
        let result = &report["results"][files.len()];
        assert!(report["ok"] == ok && result["output"].as_str().unwrap().contains(output), "{entrypoint}: {report:#}");
    }
}
