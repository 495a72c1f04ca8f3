//! The hard cases of any proxy, with a bare ASGI application behind it.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{stream::read_head, *};

const APP: &str = r#"
import asyncio, os
seen = {"sent": 0, "left": False, "upload": "none"}

async def app(scope, receive, send):
    if scope["type"] == "websocket":
        await receive()
        if scope["path"].endswith("/closed"):
            return await send({"type": "websocket.close"})
        await send({"type": "websocket.accept"})
        while "text" in (message := await receive()):
            await send({"type": "websocket.send", "text": message["text"].upper()})
        return
    if scope["type"] != "http":
        return
    echoed = [(b"x-" + name, value) for name, value in scope["headers"] if name in (b"name", b"accept-encoding")]
    async def start(status=200):
        await send({"type": "http.response.start", "status": status, "headers": echoed})
    async def write(body, more=True):
        await send({"type": "http.response.body", "body": body, "more_body": more})

    action = scope["path"].rsplit("/", 1)[-1]
    if action == "count":
        seen["upload"] = "begun"
        try:
            while (message := await receive()).get("more_body"):
                pass
            seen["upload"] = "complete" if message["type"] == "http.request" else "broken"
        except asyncio.CancelledError:
            seen["upload"] = "broken"
    await start(413 if action == "refuse" else 200)
    if action == "die":
        await write(b"half")
        await receive()
        await asyncio.sleep(0.2)
        os._exit(3)
    elif action == "raise":
        await write(b"half")
        raise ValueError("in the middle")
    elif action == "echo":
        while True:
            message = await receive()
            await write(message.get("body", b""))
            if not message.get("more_body"):
                break
    elif action == "wait":
        try:
            await write(b"waiting")
            while (await receive())["type"] != "http.disconnect":
                pass
        finally:
            seen["left"] = True
        return
    elif action == "flood":
        for _ in range(4096):
            await write(b"x" * 65536)
            seen["sent"] += 1
    elif action in seen:
        await write(str(seen[action]).encode())
    await write(b"", False)
"#;

/// The client, and the path of the application's route.
async fn application(fields: Value) -> (Client, String) {
    let user = shared().await.user();
    let mut all = json!({"handler_style": "app", "entrypoint": "main.app"});
    all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    user.create_with("app", Python, APP, all).await;
    let path = user.fn_path("app");
    (user, path)
}

async fn error_in_history(user: &Client, cause: &str) {
    eventually(&format!("history has {cause:?}"), async || {
        let calls = user.read("/v1/functions/app/invocations").await;
        let has_cause = |call: &Value| call["error"].as_str().is_some_and(|error| error.contains(cause));
        calls.as_array().unwrap().iter().any(has_cause).then_some(())
    })
    .await;
}

#[test]
async fn a_failure_in_mid_answer_cuts_the_connection() {
    let (user, path) = application(json!({})).await;
    for (action, cause) in [("raise", "in the middle"), ("die", "exited with status 3")] {
        let answer = user.get(&format!("{path}/{action}")).stream().await;
        assert_eq!((answer.status, answer.rest().await), (200, Err(b"half".to_vec())), "{action}");
        error_in_history(&user, cause).await;
    }
    assert_eq!(user.get(&format!("{path}/sent")).await.expect(200).text(), "0");
}

#[test]
async fn a_timeout_cuts_its_stream_alone() {
    let (user, path) = application(json!({"timeout": 2})).await;
    user.until_warm("app/left").await;
    let answer = user.get(&format!("{path}/wait")).stream().await;
    assert_eq!(answer.rest().await, Err(b"waiting".to_vec()));
    error_in_history(&user, "timed out").await;
    // The same process answers, since the handler stopped.
    eventually("it is told", async || (user.get(&format!("{path}/left")).await.text() == "True").then_some(())).await;
}

#[test]
async fn an_answer_may_come_before_the_upload_ends() {
    // A pod gets a body only once it is whole.
    needs!(LocalEngine);
    let (user, path) = application(json!({})).await;
    let mut socket = user.send_head("POST", &format!("{path}/refuse"), "content-length: 10000000\r\n").await;
    socket.write_all(b"only the start").await.unwrap();
    assert!(read_head(&mut socket).await.starts_with("HTTP/1.1 413"));

    let mut socket = user.send_head("POST", &format!("{path}/echo"), "transfer-encoding: chunked\r\n").await;
    socket.write_all(b"5\r\nfirst\r\n").await.unwrap();
    assert!(read_head(&mut socket).await.starts_with("HTTP/1.1 200"));
    let mut echo = [0; 10];
    socket.read_exact(&mut echo).await.unwrap();
    assert_eq!(&echo, b"5\r\nfirst\r\n");
    assert_eq!(user.get(&format!("{path}/sent")).await.expect(200).text(), "0");
}

#[test]
async fn a_large_upload_arrives_whole_and_a_larger_one_is_refused() {
    needs!(OwnServer);
    let server = Server::builder().flag("--max-body", "1Mi").start().await;
    let user = server.user();
    let code =
        "def app(environ, start):\n    body = environ['wsgi.input'].read()\n    start('200 OK', [])\n    return [body]";
    user.create_with("app", Python, code, json!({"handler_style": "app", "entrypoint": "main.app"})).await;
    let (path, body) = (user.fn_path("app"), random_bytes(1 << 20));
    assert!(user.post(&path).body(body.clone()).await.expect(200).bytes == body);

    let mut socket = user.send_head("POST", &path, "transfer-encoding: chunked\r\n").await;
    socket.write_all(&[b"100001\r\n", &body[..], b"x\r\n"].concat()).await.unwrap();
    assert!(read_head(&mut socket).await.starts_with("HTTP/1.1 413"));
}

#[test]
async fn an_upload_that_breaks_off_never_looks_complete() {
    // A pod gets a body only once it is whole.
    needs!(LocalEngine);
    let (user, path) = application(json!({})).await;
    let mut socket = user.send_head("POST", &format!("{path}/count"), "transfer-encoding: chunked\r\n").await;
    socket.write_all(b"5\r\nfirst\r\n").await.unwrap();
    let upload = async || user.get(&format!("{path}/upload")).await.text();
    eventually("it has begun", async || (upload().await == "begun").then_some(())).await;
    drop(socket);
    assert_eq!(
        eventually("it has ended", async || Some(upload().await).filter(|state| state != "begun")).await,
        "broken"
    );
}

#[test]
async fn a_caller_that_leaves_ends_its_stream() {
    let (user, path) = application(json!({"concurrency": 2})).await;
    let mut answer = user.get(&format!("{path}/wait")).stream().await;
    answer.until("waiting").await;
    assert_eq!(user.get(&format!("{path}/left")).await.text(), "False");
    drop(answer);
    eventually("it is told", async || (user.get(&format!("{path}/left")).await.text() == "True").then_some(())).await;
}

#[test]
async fn a_slow_reader_slows_the_handler_and_then_gets_everything() {
    let (user, path) = application(json!({"timeout": 300})).await;
    let mut socket = user.send_head("GET", &format!("{path}/flood"), "connection: close\r\n").await;
    read_head(&mut socket).await;
    let sent = async || user.get(&format!("{path}/sent")).await.text().parse::<u32>().unwrap();
    let stalled_at = eventually("the handler waits", async || {
        let before = sent().await;
        tokio::time::sleep(Duration::from_millis(300)).await;
        (before > 0 && before == sent().await).then_some(before)
    })
    .await;
    // On Fission it crosses three TCP connections, in each of which the kernel may hold 36 MB.
    let limit = if on_fission() { 2048 } else { 512 };
    assert!(stalled_at < limit, "{stalled_at} of 4,096 chunks were buffered");
    assert!(tokio::io::copy(&mut socket, &mut tokio::io::sink()).await.unwrap() > 256 << 20);
    assert_eq!(sent().await, 4096);
}

#[test]
async fn a_websocket_is_one_call_and_a_refused_one_is_a_plain_answer() {
    let (user, path) = application(json!({})).await;
    let mut socket = user.websocket(&format!("{path}/chat")).await.unwrap();
    for text in ["one", &"two".repeat(10_000)] {
        socket.send(text).await;
        assert!(socket.receive().await.unwrap() == text.to_uppercase());
    }
    drop(socket);
    eventually("it has ended", async || {
        let calls = user.read("/v1/functions/app/invocations").await;
        (calls[0]["status"] == 101 && calls[0]["running"] == false && calls[1].is_null()).then_some(())
    })
    .await;
    assert!(user.websocket(&format!("{path}/closed")).await.unwrap_err().starts_with("HTTP/1.1 403"));

    user.create("plain", Python, &says("no socket")).await;
    let head = user.websocket(&user.fn_path("plain")).await.unwrap_err();
    assert!(head.starts_with("HTTP/1.1 200") && head.contains("connection: close"), "{head}");
}

#[test]
async fn a_status_with_no_body_leaves_the_connection_clean() {
    let user = shared().await.user();
    user.create("f", Python, "def main(event, context):\n    return 'bytes', int(context.request.query['s'])").await;
    for (method, status) in [("GET", 204), ("GET", 304), ("HEAD", 200)] {
        let (path, token) = (user.fn_path("f"), user.token());
        let mut socket = user.send_head(method, &format!("{path}?s={status}"), "").await;
        assert!(read_head(&mut socket).await.starts_with(&format!("HTTP/1.1 {status}")));
        let next = format!("GET {path}?s=201 HTTP/1.1\r\nhost: localhost\r\nx-auth-token: {token}\r\n\r\n");
        socket.write_all(next.as_bytes()).await.unwrap();
        let head = read_head(&mut socket).await;
        assert!(head.starts_with("HTTP/1.1 201"), "after {method} {status}: {head}");
    }
}

#[test]
async fn slow_readers_are_refused_before_their_handler_runs_or_not_at_all() {
    needs!(OwnServer);
    let server = Server::builder().flag("--function-concurrency", "4").start().await;
    let user = server.user();
    user.create("big", Python, "def main(event, context):\n    return b'x' * 5_000_000").await;
    let path = user.fn_path("big");
    let mut readers = join_all((0..40).map(|_| user.send_head("GET", &path, "connection: close\r\n"))).await;
    let calls = async || user.read("/v1/functions/big/invocations").await.as_array().unwrap().len();
    eventually("the budget is used up", async || (calls().await >= 28).then_some(())).await;
    let read = async |socket: &mut tokio::net::TcpStream| {
        let head = read_head(socket).await;
        (head[9..12].to_owned(), tokio::io::copy(socket, &mut tokio::io::sink()).await.unwrap())
    };
    assert_eq!(join_all(readers.iter_mut().map(read)).await, vec![("200".into(), 5_000_000); 40]);
}

#[test]
async fn a_header_that_is_not_utf8_passes_both_ways_unchanged() {
    let (user, path) = application(json!({})).await;
    let latin_1 = b"Jos\xe9";
    let reply = user.get(&path).into_builder().header("name", &latin_1[..]).send().await.unwrap();
    assert_eq!(reply.headers()["x-name"].as_bytes(), latin_1);
}

#[test]
async fn invoke_does_not_ask_the_function_to_compress() {
    let (user, path) = application(json!({})).await;
    assert_eq!(user.get(&path).header("accept-encoding", "gzip").await.header("x-accept-encoding"), Some("gzip"));
    let invoked = user.post("functions/app/invoke").header("accept-encoding", "gzip").header("name", "a").await;
    assert_eq!(invoked.expect(200).json()["headers"], json!({"x-name": "a"}));
}

#[test]
async fn a_stream_has_no_chunks_in_http_1_0() {
    let (_, path) = application(json!({"public": true})).await;
    let mut socket = tokio::net::TcpStream::connect(shared().await.url().trim_start_matches("http://")).await.unwrap();
    socket.write_all(format!("GET {path}/wait HTTP/1.0\r\nconnection: keep-alive\r\n\r\n").as_bytes()).await.unwrap();
    let (head, mut body) = (read_head(&mut socket).await, [0; 7]);
    assert!(head.starts_with("HTTP/1.0 200") && !head.contains("chunked") && !head.contains("keep-alive"), "{head}");
    socket.read_exact(&mut body).await.unwrap();
    assert_eq!(&body, b"waiting");
}

#[test]
async fn invoked_streams_hold_only_what_they_have_sent_of_the_budget() {
    let user = shared().await.user();
    let code = "import asyncio
may_end = asyncio.Event()
async def stream():
    yield b'x' * 40_000
    await asyncio.sleep(0.5)
    print('sent')
    await may_end.wait()
async def main(event, context):
    if event == 'stream': return stream()
    may_end.set()
    return 'ended'";
    user.create_with("f", Python, code, json!({"concurrency": 10})).await;
    let streams = join_all((0..5).map(|_| user.invoke("f", json!("stream"))));
    let large_call = async {
        let have_sent = async || {
            let calls = user.read("/v1/functions/f/logs").await;
            (calls.as_array()?.iter().filter(|call| call["logs"] == "sent\n").count() == 5).then_some(())
        };
        eventually("all have sent their first part", have_sent).await;
        assert_eq!(user.invoke("f", json!("x".repeat(100_000))).await["response_raw"], "ended");
    };
    let (streams, ()) = tokio::join!(streams, large_call);
    assert!(streams.iter().all(|answer| answer["response_raw"].as_str().unwrap().len() == 40_000));
}
