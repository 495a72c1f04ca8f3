//! The OpenAPI document as its users meet it: clients are generated from a running server's, and then used.

use std::{fs, os::unix::fs::symlink, process::Command};

use crate::support::*;

/// A path in the folder that `scripts/setup test` installs the generators into.
macro_rules! installed {
    ($path:literal) => {
        concat!(env!("CARGO_MANIFEST_DIR"), "/.tools/clients/", $path)
    };
}

/// Runs a script in a folder that has `openapi.json`, `code.zip` and these files. `$@` is the clients' arguments.
async fn run_client(script: &'static str, files: &[(&str, &str)]) {
    // The document is the same on both engines.
    needs!(LocalEngine);
    let (server, folder) = (shared().await, scratch("client"));
    let user = server.user();
    fs::write(folder.join("openapi.json"), user.get("/openapi.json").await.expect(200).bytes).unwrap();
    fs::write(folder.join("code.zip"), zip(&[("handler.py", "def handle(event): return 'uploaded'")])).unwrap();
    for (name, text) in files {
        fs::write(folder.join(name), text).unwrap();
    }
    symlink(installed!("node_modules"), folder.join("node_modules")).unwrap();
    let path = [installed!("python/bin"), installed!("node_modules/.bin"), &std::env::var("PATH").unwrap()].join(":");
    let mut shell = Command::new("sh");
    // Both generators and tsc report on stdout.
    shell.args(["-ec", &format!("exec >&2\n{script}"), "sh", &server.url(), user.token(), "code.zip"]);
    shell.current_dir(folder).env("PATH", path).env("NO_PROXY", "*");
    tokio::task::spawn_blocking(move || run(&mut shell)).await.unwrap();

    assert_eq!(user.read("functions").await, json!([]));
    let audit = user.read("/v1/audit").await.to_string();
    assert!(audit.contains("hello") && audit.contains("second"), "{audit}");
}

#[test]
async fn a_generated_python_client_creates_uploads_calls_and_deletes() {
    needs!(Tool(installed!("python/bin/openapi-python-client")));
    // A skipped operation or response is a warning. F821 is an undefined name, in the modules that go unused here too.
    let script = r#"openapi-python-client generate --path openapi.json --meta none --output-path api --fail-on-warning
        ruff check --isolated --select F821 api
        timeout 120 python use_client.py "$@""#;
    run_client(script, &[("use_client.py", include_str!("use_client.py"))]).await;
}

#[test]
async fn a_generated_typescript_client_creates_uploads_calls_and_deletes() {
    needs!(Tool("node"), Tool(installed!("node_modules/.bin/openapi-typescript")));
    let script = r#"openapi-typescript openapi.json --output api.d.ts
        tsc --strict --skipLibCheck --module nodenext --target es2022 --types node use-client.ts
        timeout 120 node use-client.js "$@""#;
    let files = [("use-client.ts", include_str!("use-client.ts")), ("package.json", include_str!("package.json"))];
    run_client(script, &files).await;
}

#[test]
async fn an_operation_lists_the_errors_that_it_gives() {
    let server = shared().await;
    let (user, nobody) = (server.user(), server.anonymous());
    user.create("hello", Python, &says("hello")).await;
    let document = user.read("/openapi.json").await;
    let one = "/console/api/functions/{name}";
    let compressed = user.post("functions/hello/invoke").header("content-encoding", "br").body("x");
    for (method, template, request, status) in [
        ("get", "/v1/functions", user.get("/v1/functions?limit=many"), 400),
        ("get", "/v1/functions", nobody.get("/v1/functions"), 401),
        ("get", "/v1/namespaces/{ns}/jobs", user.get("/v1/namespaces/other/jobs"), 403),
        ("get", one, user.get("functions/missing"), 404),
        ("post", "/v1/jobs", user.post("/v1/jobs").json(json!({"function": "missing"})), 404),
        ("get", "/invoke/{id}", nobody.get("/invoke/missing"), 404),
        ("put", "/fn/{route}", user.put("/fn/hello"), 405),
        ("post", "/console/api/functions", user.post_code("hello", &says("again")), 409),
        ("delete", one, user.delete("functions/hello").header("if-match", "\"old\""), 412),
        ("post", "/console/api/functions/{name}/invoke", compressed, 415),
    ] {
        let code = request.await.expect_error(status, "").json()["code"].clone();
        let mut response = &document["paths"][template][method]["responses"][status.to_string()];
        if let Some(target) = response["$ref"].as_str() {
            response = document.pointer(&target[1..]).unwrap();
        }
        let names_it = response["description"].as_str().is_some_and(|text| text.contains(code.as_str().unwrap()));
        assert!(names_it, "{method} {template} lacks {status} {code}: {response}");
    }
    let of_a_list = document["paths"]["/v1/functions"]["get"]["responses"].as_object().unwrap();
    assert!(["404", "412", "413", "4XX"].iter().all(|status| !of_a_list.contains_key(*status)), "{of_a_list:?}");
}

#[test]
async fn the_document_names_the_public_url_as_its_server() {
    needs!(OwnServer, LocalEngine);
    let server = Server::builder()
        .flag("--public-url", "https://cloud.example.com/functions/")
        .flag("--demo-logins", "true")
        .start()
        .await;
    let document = server.anonymous().read("/openapi.json").await;
    assert_eq!(document["servers"], json!([{"url": "https://cloud.example.com/functions"}]));
}
