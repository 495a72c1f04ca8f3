//! Python's applications, streams and calls that share a process.

use futures_util::future::join_all;

use crate::support::{stream::read_head, *};

/// Each way in which the worker runs a handler: the word before `def`, and `concurrency`.
const SERVERS: [(&str, u32); 4] = [("", 1), ("", 20), ("async ", 1), ("async ", 20)];

/// A function `f`, which takes every path below its route.
async fn deploy(code: &str, mut fields: Value) -> Client {
    let user = shared().await.user();
    (fields["route"], fields["methods"]) = ("/f/*".into(), json!(["GET", "POST"]));
    user.create_with("f", Python, code, fields).await;
    user
}

async fn handler(code: &str, (keyword, concurrency): (&str, u32)) -> Client {
    deploy(&code.replace("def main", &format!("{keyword}def main")), json!({"concurrency": concurrency})).await
}

async fn application(code: &str, mut fields: Value) -> Client {
    let user = shared().await.user();
    fields["handler_style"] = "app".into();
    fields.as_object_mut().unwrap().entry("entrypoint").or_insert("main.app".into());
    user.create_with("f", Python, code, fields).await;
    user
}

/// Waits until the call's entry in history has `text`, in its log or its error.
async fn entry_with(user: &Client, id: Option<&str>, text: &str) -> Value {
    let path = format!("/v1/functions/f/invocations/{}", id.unwrap());
    let entry = async || Some(user.get(&path).await).filter(|entry| entry.text().contains(text));
    eventually(&format!("{text:?} is in the call's history"), entry).await.json()
}

async fn assert_load_fails(user: &Client, cause: &str) {
    let answer = user.invoke("f", json!({})).await;
    assert!(answer["status"] == 500 && answer["error"].as_str().unwrap().contains(cause), "{answer:#}");
}

#[test]
async fn calls_share_a_process_and_each_has_its_own_log_and_request() {
    // No call answers until all ten are in this process. Flask is first imported with all of them running.
    let code = r#"
import asyncio, time
arrived = []
def main(event, context):
    name = context.request.query["name"]
    print("before", name)
    arrived.append(name)
    while len(arrived) < 10: SLEEP(0.01)
    from flask import request
    print("after", request.args["name"], end="")
"#;
    for (keyword, sleep) in [("", "time.sleep"), ("async ", "await asyncio.sleep")] {
        let user = handler(&code.replace("SLEEP", sleep), (keyword, 20)).await;
        let replies = join_all((0..10).map(|n| user.call(&format!("f/?name={n}")).into_future())).await;
        for (n, reply) in replies.into_iter().enumerate() {
            assert_eq!(user.log_of("f", &reply.expect(200)).await, format!("before {n}\nafter {n}"));
        }
    }
}

#[test]
async fn more_blocking_calls_than_threads_wait_their_turn() {
    let code = "import threading, time\ndef main():\n    time.sleep(0.05)\n    return str(threading.active_count())";
    let user = deploy(code, json!({"concurrency": 200, "memory_mb": 128})).await;
    let replies = join_all((0..100).map(|_| user.call("f/").into_future())).await;
    let most = replies.into_iter().map(|reply| reply.expect(200).text().parse::<u32>().unwrap()).max().unwrap();
    assert!((3..=17).contains(&most), "{most} threads");
}

#[test]
async fn a_thread_prints_in_the_log_of_the_call_that_gave_it_work() {
    let code = r#"
import concurrent.futures, threading
pool, second_call = concurrent.futures.ThreadPoolExecutor(1), threading.Event()
def late():
    second_call.wait()
    print("late")
thread = threading.Thread(target=late)
def main(event, context):
    pool.submit(print, "pooled", context.request.path).result()
    if context.request.path == "/first": return thread.start()
    second_call.set()
    thread.join()
"#;
    let user = handler(code, ("", 1)).await;
    let first = user.call("f/first").await.expect(200);
    let second = user.call("f/second").await.expect(200);
    assert_eq!(entry_with(&user, first.header("x-request-id"), "late").await["logs"], "pooled /first\nlate\n");
    assert_eq!(user.log_of("f", &second).await, "pooled /second\n");
}

const STREAMS: &str = r#"
import flask
def chunks(kind):
    try:
        if kind == "early": raise ValueError("too early")
        yield "first"
        if kind == "broken": raise ValueError("in the middle")
        while kind == "endless": yield "x" * 65536
    finally:
        print("closed")
async def async_chunks(kind):
    source = chunks(kind)
    try:
        for chunk in source: yield chunk
    finally:
        source.close()
def main(event, context):
    _, form, kind = context.request.path.split("/")
    if form == "flask": return flask.Response(flask.stream_with_context(chunks(kind)))
    return async_chunks(kind) if form == "async" else chunks(kind)
"#;

#[test]
async fn a_stream_is_closed_when_its_caller_leaves() {
    for server in SERVERS {
        let user = handler(STREAMS, server).await;
        for form in ["plain", "async", "flask"] {
            assert_closed_on_leaving(&user, &format!("f/{form}/endless")).await;
        }
    }
}

async fn assert_closed_on_leaving(user: &Client, path: &str) {
    let mut stream = user.call(path).stream().await;
    stream.until("first").await;
    let id = stream.headers["x-request-id"].to_str().unwrap().to_owned();
    drop(stream);
    let entry = entry_with(user, Some(&id), "closed").await;
    assert!(!entry.to_string().contains("Traceback"), "{entry:#}");
}

#[test]
async fn a_stream_that_fails_never_looks_complete() {
    for server in SERVERS {
        let user = handler(STREAMS, server).await;
        for form in ["plain", "async"] {
            user.call(&format!("f/{form}/early")).await.expect_error(500, "too early");
            let broken = user.call(&format!("f/{form}/broken")).try_send().await;
            assert!(!broken.is_ok_and(|reply| reply.status == 200), "{form} in {server:?}");
            assert_eq!(user.call(&format!("f/{form}/whole")).await.expect(200).text(), "first");
        }
    }
}

#[test]
async fn work_after_the_answer_belongs_to_its_call() {
    let code = r#"
async def awaited(): print("awaited")
def main(event, context):
    context.wait_until(awaited())
    context.wait_until(lambda: 1 / 0)
    context.wait_until(lambda: print("called"))
    return "answered"
"#;
    for server in SERVERS {
        let user = handler(code, server).await;
        let reply = user.call("f/").await.expect(200);
        assert_eq!(reply.text(), "answered");
        let entry = entry_with(&user, reply.header("x-request-id"), "called").await;
        assert!(entry["logs"].as_str().unwrap().starts_with("awaited\n"), "{entry:#}");
        entry_with(&user, reply.header("x-request-id"), "ZeroDivisionError").await;
    }
}

#[test]
async fn a_timeout_cancels_an_async_handler_and_spares_its_process() {
    let code = r#"
import asyncio
cancelled = []
async def main(event, context):
    try:
        if context.request.path == "/hang": await asyncio.sleep(100)
    except asyncio.CancelledError:
        cancelled.append(1)
        raise
    return str(len(cancelled))
"#;
    let user = deploy(code, json!({"concurrency": 10, "timeout": 1})).await;
    eventually("the process has seen a call cancelled", async || {
        user.call("f/hang").await.expect_error(502, "time");
        let reply = user.call("f/count").await;
        (reply.status == 200 && reply.text() != "0").then_some(())
    })
    .await;
}

#[test]
async fn a_header_cannot_split_the_response() {
    let user = handler(r#"def main(): return "", 200, {"x-note": "a\r\nset-cookie: b=1"}"#, ("", 1)).await;
    user.call("f/").await.expect_error(500, "x-note");
}

const FLASK: &str = r#"
import flask
from flask import request
def create():
    app = flask.Flask(__name__)
    @app.route("/seen/<path:rest>", methods=["GET", "PUT"])
    def seen(rest):
        return {"path": request.path, "query": request.query_string.decode(), "address": request.remote_addr,
                "link": flask.url_for("later"), "size": len(request.get_data()),
                "ours": [name for name in request.environ if "CONSOLE_CALL" in name or "CONSOLE_PARAMS" in name]}
    @app.get("/later")
    def later():
        response = flask.make_response("answered")
        response.call_on_close(lambda: print("afterwards"))
        return response
    @app.get("/endless")
    def endless():
        try:
            yield "first"
            while True: yield "x" * 65536
        finally:
            print("closed")
    app.add_url_rule("/empty", "empty", lambda: ("dropped", 204))
    return app
app = create()
"#;

#[test]
async fn a_flask_application_runs_unchanged() {
    let user = application(FLASK, json!({"entrypoint": "main:create()"})).await;
    let upload = user.put(&user.fn_path("f/seen/a%20b?x=%26")).body(vec![7; 3 << 20]);
    assert_eq!(
        upload.await.expect(200).json(),
        json!({"path": "/seen/a b", "query": "x=%26", "address": "127.0.0.1", "link": user.fn_path("f/later"),
               "size": 3 << 20, "ours": []})
    );
    let parts = futures_util::stream::iter(["in ", "parts"].map(Ok::<_, std::io::Error>));
    let chunked = user.put(&user.fn_path("f/seen/x")).body(reqwest::Body::wrap_stream(parts));
    assert_eq!(chunked.await.expect(200).json()["size"], 8);

    assert_eq!(user.call("f/empty").await.expect(204).text(), "");
    user.call("f/nowhere").await.expect(404);
    let reply = user.call("f/later").await.expect(200);
    entry_with(&user, reply.header("x-request-id"), "afterwards").await;
    assert_closed_on_leaving(&user, "f/endless").await;
}

const ASGI: &str = r#"
import asyncio, json, os
cancelled = []
async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        await receive()
        if "FAIL" in os.environ: return await send({"type": "lifespan.startup.failed", "message": "no database"})
        scope["state"]["word"] = "started"
        await send({"type": "lifespan.startup.complete"})
        await receive()
        if port := os.environ.get("GOODBYE_PORT"): await asyncio.open_connection("127.0.0.1", int(port))
        return await send({"type": "lifespan.shutdown.complete"})
    if scope["type"] == "websocket":
        await receive()
        await send({"type": "websocket.accept"})
        while text := (await receive()).get("text"):
            await send({"type": "websocket.send", "text": f"{scope['scheme']} {text}"})
        return print("hung up")

    kind = scope["path"].removeprefix(scope["root_path"])
    if kind == "/fail": raise ValueError("it broke")
    if kind == "/silent": return
    try:
        if kind == "/hang": await asyncio.sleep(100)
    except asyncio.CancelledError:
        cancelled.append(1)
        raise
    await send({"type": "http.response.start", "status": 200, "headers": []})
    try:
        while kind == "/endless": await send({"type": "http.response.body", "body": b"first", "more_body": True})
    except OSError:
        print("closed")
        raise
    seen = {"kind": kind, "root": scope["root_path"], "address": scope["client"][0], "cancelled": len(cancelled)}
    await send({"type": "http.response.body", "body": json.dumps(seen | scope["state"]).encode()})
    if kind == "/later": raise ValueError("afterwards")
"#;

#[test]
async fn an_asgi_application_runs_unchanged() {
    let user = application(ASGI, json!({})).await;
    assert_has(
        &user.call("f/a%20b").await.expect(200).json(),
        json!({"kind": "/a b", "root": user.fn_path("f"), "address": "127.0.0.1", "word": "started"}),
    );
    user.call("f/fail").await.expect_error(500, "it broke (main.py:21)");
    user.call("f/silent").await.expect_error(500, "without a response");
    let reply = user.call("f/later").await.expect(200);
    entry_with(&user, reply.header("x-request-id"), "afterwards").await;
    assert_closed_on_leaving(&user, "f/endless").await;
    user.request("HEAD", &user.fn_path("f/endless")).await.expect(200);
    user.call("f/").await.expect(200);
}

#[test]
async fn a_timeout_cancels_an_asgi_call() {
    let user = application(ASGI, json!({"timeout": 3})).await;
    eventually("the process has seen a call cancelled", async || {
        let reply = user.call("f/count").await;
        if reply.status == 200 && reply.json()["cancelled"] != 0 {
            return Some(());
        }
        user.call("f/hang").await.expect_error(502, "time");
        None
    })
    .await;
}

#[test]
async fn a_websocket_is_one_call() {
    let user = application(ASGI, json!({})).await;
    let mut socket = user.websocket(&user.fn_path("f/chat")).await.unwrap();
    for word in ["one", "two"] {
        socket.send(word).await;
        assert_eq!(socket.receive().await, Some(format!("ws {word}")));
    }
    drop(socket);
    let only_call = async || user.read("/v1/functions/f/invocations").await[0]["id"].as_str().map(str::to_owned);
    let id = eventually("the call is in history", only_call).await;
    assert_eq!(entry_with(&user, Some(&id), "hung up").await["logs"], "hung up\n");
}

#[test]
async fn an_applications_shutdown_hooks_run() {
    needs!(OwnServer);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let user = application(ASGI, json!({"env_vars": {"GOODBYE_PORT": port}})).await;
    user.call("f/").await.expect(200);
    user.delete("functions/f").await.expect(200);
    eventually("the application says goodbye", async || listener.accept().ok()).await;
}

#[test]
async fn a_failed_startup_is_a_load_error() {
    assert_load_fails(&application(ASGI, json!({"env_vars": {"FAIL": "1"}})).await, "no database").await;
}

#[test]
async fn the_wrong_style_is_named() {
    for (code, style, entrypoint) in [
        (FLASK, "fission", "main.app"),
        (FLASK, "event", "main.main"),
        (ASGI, "event", "main.app"),
        ("def main(event, context): pass", "app", "main.main"),
        ("def main(): pass", "app", "main.app"),
    ] {
        let user = deploy(code, json!({"handler_style": style, "entrypoint": entrypoint})).await;
        assert_load_fails(&user, "handler_style").await;
    }
}

/// A function `f` from files alone, with no style and no entrypoint.
async fn project(files: &[(&str, &str)]) -> Client {
    let user = shared().await.user();
    user.upload("f", Python, &zip(files), &[]).await.expect(201);
    user
}

#[test]
async fn an_application_is_found_with_its_wrapper() {
    let code = r#"
from flask import Flask
api = Flask(__name__)
api.add_url_rule("/", "home", lambda: "secret")
def require_key(inner):
    def guarded(environ, start_response):
        if "HTTP_X_KEY" in environ: return inner(environ, start_response)
        start_response("403 Forbidden", [])
        return []
    return guarded
app = require_key(api)
"#;
    let user = project(&[("main.py", code)]).await;
    user.call("f/").await.expect(403);
    assert_eq!(user.call("f/").header("x-key", "1").await.expect(200).text(), "secret");
}

#[test]
async fn an_application_in_a_package_is_imported_by_that_packages_name() {
    let code = r#"
import flask, logging
from .logging import WORD
from PACKAGE.logging import WORD as SAME
app = flask.Flask(__name__)
app.add_url_rule("/", "home", lambda: [__name__, logging.INFO, WORD is SAME])
"#;
    for (folder, package) in
        [("app", "app"), ("mysite/mysite", "mysite"), ("src/shop", "shop"), ("src/shop", "src.shop")]
    {
        let code = code.replace("PACKAGE", package);
        let [init, logging, main] = ["__init__", "logging", "main"].map(|name| format!("{folder}/{name}.py"));
        let user = project(&[("setup.py", ""), (&init, ""), (&logging, "WORD = []"), (&main, &code)]).await;
        assert_eq!(user.call("f/").await.expect(200).json(), json!([format!("{package}.main"), 20, true]));
    }
}

#[test]
async fn a_handshake_that_uvicorn_refuses_ends_its_call() {
    let user = application(ASGI, json!({"concurrency": 2, "timeout": 300})).await;
    for _ in 0..3 {
        let mut socket =
            user.send_head("GET", &user.fn_path("f/"), "connection: upgrade\r\nupgrade: websocket\r\n").await;
        let head = read_head(&mut socket).await;
        assert!(head.starts_with("HTTP/1.1 400"), "{head}");
    }
    assert!(number(&user.read("quota").await["pods"]["used"]) <= 1 + u64::from(on_real_fission()));
}
