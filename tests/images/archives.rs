//! `fission-console image`, and an image that runs with nothing else.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::*;
use crate::cli::Shell;

const SECRET: &str = "only-on-the-platform";

/// A server with a runtime image for the language, and no `--registry`.
async fn tenant(language: Language) -> (Shell, Client) {
    static SERVER: tokio::sync::OnceCell<Server> = tokio::sync::OnceCell::const_new();
    // Nothing here differs between the engines.
    needs!(OwnServer, LocalEngine);
    let registry = registry().await;
    registry.add_runtime(language).await;
    let server = SERVER.get_or_init(|| Server::builder().envs(registry.for_archives()).start()).await;
    let user = server.user();
    (Shell::of(server, &user), user)
}

async fn archive(shell: &Shell, flags: &str) -> (PathBuf, Value) {
    let file = scratch("archive").join("app.tar");
    let written = shell.json(&format!("image app -o {} {flags}", file.display())).await;
    (file, written)
}

async fn unpacked(shell: &Shell) -> Unpacked {
    Unpacked::of(&format!("oci-archive:{}", archive(shell, "").await.0.display())).await
}

/// `code` prints `printed`, and answers with the variable `WHO`.
async fn serves_with_nothing_else(language: Language, code: &str) {
    let (shell, user) = tenant(language).await;
    user.create_with("app", language, code, json!({"env_vars": {"WHO": SECRET}})).await;
    assert_eq!(user.output("app").await, SECRET);
    let image = unpacked(&shell).await;
    assert!(!image.process.to_string().contains(SECRET));
    for file in files_under(&image.root.join("app/function")) {
        assert!(!String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains(SECRET), "{file:?}");
        let is_readable = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o004 != 0;
        assert!(file.ancestors().take_while(|path| *path != image.root).all(is_readable), "{file:?}");
    }
    let mut container = image.run(&[("WHO", "anyone")]).await;
    // Too large to wait in memory.
    assert_eq!(container.server.anonymous().post("/").body(vec![b'x'; 200_000]).await.expect(200).text(), "anyone");
    container.await_output("printed").await;
    container.terminate();
    assert!(container.process.wait().await.success());
}

#[test]
async fn an_image_of_python_serves() {
    serves_with_nothing_else(Python, "import os\ndef main():\n print('printed')\n return os.environ['WHO']").await;
}

#[test]
async fn an_image_of_node_serves() {
    let code = "import 'hono'; export default async () => { console.log('printed'); return process.env.WHO; };";
    serves_with_nothing_else(Node, code).await;
}

#[test]
async fn an_image_of_go_serves() {
    let code = r#"package main
        import ("fmt"; "net/http"; "os")
        func Handler(w http.ResponseWriter, r *http.Request) { fmt.Println("printed"); fmt.Fprint(w, os.Getenv("WHO")) }"#;
    serves_with_nothing_else(Go, code).await;
}

#[test]
async fn an_image_of_php_serves() {
    let code = "<?php function handler() { error_log('printed'); return getenv('WHO') === $_ENV['WHO'] ? getenv('WHO') : ''; }";
    serves_with_nothing_else(Php, code).await;
}

#[test]
async fn an_image_of_ruby_serves() {
    serves_with_nothing_else(Ruby, "def handler\n puts 'printed'\n ENV['WHO']\nend").await;
}

#[test]
async fn a_version_keeps_its_digest_whatever_becomes_of_the_function() {
    let ((shell, user), registry) = (tenant(Python).await, registry().await);
    let handler = "def main(event, context): return {'statusCode': 201, 'body': event['rawPath']}";
    user.create_with("app", Python, handler, json!({"handler_style": "lambda"})).await;
    let (file, first) = archive(&shell, "").await;
    let inspected = registry.inspect(&format!("oci-archive:{}", file.display())).await.unwrap();
    assert_eq!(inspected["Digest"], first["digest"]);
    assert_eq!(first["size"], file.metadata().unwrap().len());

    user.put_code("app", &says("two")).await.expect(200);
    user.patch("functions/app").json(json!({"timeout": 7, "env_vars": {"KEY": SECRET}})).await.expect(200);
    assert_ne!(archive(&shell, "").await.1["digest"], first["digest"]);
    let said = shell.ok(&format!("image app --version 1 -o {}", file.display())).await;
    assert!(said.contains(first["digest"].as_str().unwrap()) && !said.contains(SECRET), "{said}");
    assert!(said.contains("docker run -p 8080:8080 -e FUNCTION_TIMEOUT=7 -e KEY localhost/app:1"), "{said}");
    shell.fails("image app --version 9 -o missing.tar", &["version", "9"]).await;
    shell.fails("image app -o /dev/null", &["not a regular file"]).await;
    user.get("functions/app/image?version=1").await.expect(200);
    tenant(Python).await.1.get("functions/app/image").await.expect(404);

    // By Docker's own manifest.
    let container = Unpacked::of(&format!("docker-archive:{}:localhost/app:1", file.display())).await.run(&[]).await;
    assert_eq!(container.server.anonymous().get("/a/b").await.expect(201).text(), "/a/b");
}

#[test]
async fn a_version_keeps_its_digest_when_the_runtime_image_is_pushed_again() {
    needs!(OwnServer, LocalEngine);
    let registry = registry().await;
    registry.add_runtime(Go).await;
    let [moving, newer] = [registry.relabelled(Go, "build=1").await, registry.relabelled(Go, "build=2").await];
    let server = Server::builder().envs(registry.for_archives()).env("CONSOLE_RUNTIME_IMAGE", &moving).start().await;
    let user = server.user();
    user.create("app", Go, &says_in(Go, "one")).await;
    let shell = Shell::of(&server, &user);
    let first = archive(&shell, "").await.1;
    let [newer, moving] = [newer, moving].map(|name| format!("docker://{}", name.replace("{runtime}", "go")));
    registry.copy(&newer, &moving).await;
    assert_eq!(archive(&shell, "").await.1["digest"], first["digest"]);

    user.put_code("app", &says_in(Go, "two")).await.expect(200);
    let second = registry.inspect(&format!("oci-archive:{}", archive(&shell, "").await.0.display())).await.unwrap();
    assert_eq!(second["Labels"]["build"], "2");
}

const APPLICATION: &str = r#"import asyncio, json, os
if os.environ.get("BROKEN"): raise ValueError("broken at import")

async def app(scope, receive, send):
    if scope["type"] == "lifespan": return
    if scope["type"] == "websocket":
        await receive()
        await send({"type": "websocket.accept"})
        return await send({"type": "websocket.send", "text": (await receive())["text"].upper()})
    if scope["path"] == "/raise": raise ValueError("for the log alone")
    await send({"type": "http.response.start", "status": 200})
    if scope["path"] == "/slow":
        print("has begun")
        await send({"type": "http.response.body", "body": b"first ", "more_body": True})
        await asyncio.sleep(3)
        return await send({"type": "http.response.body", "body": b"last"})
    headers = {name.decode(): value.decode() for name, value in scope["headers"]}
    await send({"type": "http.response.body", "body": json.dumps(headers).encode()})
"#;

#[test]
async fn an_application_streams_trusts_no_caller_and_drains() {
    let (shell, user) = tenant(Python).await;
    user.create_with("app", Python, APPLICATION, json!({"handler_style": "app", "entrypoint": "main:app"})).await;
    let image = unpacked(&shell).await;
    let mut container = image.run(&[("FUNCTION_MAX_BODY", "1Ki")]).await;
    let caller = container.server.anonymous();

    let mut socket = caller.websocket("/").await.unwrap();
    socket.send("ping").await;
    assert_eq!(socket.receive().await.unwrap(), "PING");
    drop(socket);
    let forged = |caller: &Client| {
        let request = caller.get("/").header("X-Forwarded-For", "9.9.9.9, 8.8.8.8").header("X-Real-Ip", "8.8.8.8");
        request.header("Proxy", "http://x").header("X-Console-Envelope", "e30=")
    };
    let seen = forged(&caller).await.expect(200).json();
    assert_eq!(seen["x-forwarded-for"], "127.0.0.1");
    assert!(["x-real-ip", "proxy", "x-console-envelope"].iter().all(|name| seen[name].is_null()), "{seen}");
    caller.post("/").body(vec![0; 1025]).await.expect(413);
    assert!(!caller.get("/raise").await.expect(500).text().contains("for the log alone"));
    container.await_output("for the log alone").await;

    let mut slow = caller.get("/slow").stream().await;
    slow.until("first").await;
    container.terminate();
    container.await_output("has begun").await;
    assert!(String::from_utf8(slow.rest().await.unwrap()).unwrap().ends_with("last"));
    assert!(container.process.wait().await.success());

    let proxied = image.run(&[("FUNCTION_BEHIND_PROXY", "true")]).await;
    assert_eq!(forged(&proxied.server.anonymous()).await.json()["x-forwarded-for"], "8.8.8.8");
    let mut broken = Process::spawn(&mut image.command(&[("BROKEN", "1")]));
    assert!(!broken.wait().await.success());
    assert!(
        broken.stderr().contains("broken at import") && !broken.stdout().contains("listening"),
        "{}",
        broken.stderr()
    );
}

#[test]
async fn what_a_build_made_of_the_source_is_what_runs() {
    let (shell, user) = tenant(Node).await;
    let files = [("main.ts", "export default async (): Promise<string> => 'typed';"), ("notes.txt", "kept")];
    user.upload("app", Node, &zip(&files), &[]).await.expect(201);
    let image = unpacked(&shell).await;
    assert!(image.root.join("app/function/notes.txt").exists());
    assert_eq!(image.run(&[]).await.server.anonymous().get("/").await.expect(200).text(), "typed");

    let whiteout = zip(&[("main.js", "module.exports = async () => 'x';"), ("data/.wh.x", "")]);
    user.upload("odd", Node, &whiteout, &[]).await.expect(201);
    user.get("functions/odd/image").await.expect_error(400, "data/.wh.x");
}
