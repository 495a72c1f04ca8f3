//! Node's worker: Express's objects, streams, calls that share a process, and applications.

use std::{fs, process::Command};

use futures_util::future::join_all;

use crate::support::*;

/// A tenant with the function `f`, which takes every path below its route.
async fn function(code: &str, mut fields: Value) -> Client {
    needs!(Node);
    let user = shared().await.user();
    (fields["route"], fields["methods"]) = ("/f/*".into(), json!(["GET", "POST"]));
    user.create_with("f", Node, code, fields).await;
    user
}

async fn app(code: &str) -> Client {
    function(code, json!({"handler_style": "app"})).await
}

fn post(user: &Client, path: &str) -> Request {
    user.post(&user.fn_path(path))
}

/// Waits until the history of the call with this id has `text`, in its log or its error.
async fn recorded(user: &Client, id: &str, text: &str) -> Value {
    let path = format!("/v1/functions/f/invocations/{id}");
    let entry = async || Some(user.get(&path).await).filter(|entry| entry.status == 200 && entry.text().contains(text));
    eventually(&format!("the call's history has {text:?}"), entry).await.json()
}

fn id_of(reply: &Reply) -> &str {
    reply.header("x-request-id").unwrap()
}

#[test]
async fn a_fetch_response_is_a_result_in_any_style() {
    let response = r#"Response.json({id: 7}, {status: 201, headers: {"x-kind": "order"}})"#;
    for (style, code) in [
        ("fission", format!("export default async () => {response}")),
        ("fission", format!("export default (context, callback) => {response}")),
        ("event", format!("export default async (event, context) => {response}")),
        ("app", format!("export default {{ fetch: () => {response} }}")),
    ] {
        let reply = function(&code, json!({"handler_style": style})).await.call("f/").await.expect(201);
        assert_eq!((reply.header("x-kind"), reply.json()), (Some("order"), json!({"id": 7})), "{code}");
    }
}

#[test]
async fn a_result_that_cannot_be_sent_is_an_error() {
    let code = r#"const results = {
      map: () => new Map([["a", 1]]),
      function: () => () => 1,
      nested: () => ({ status: 200, body: Response.json(1) }),
      used: async () => { const response = Response.json(1); await response.text(); return response; },
      async *objects() { yield { a: 1 }; },
      unopened: () => require("node:fs").createReadStream("absent.txt"),
    };
    module.exports = ({ request }) => results[request.url.slice(1)]();"#;
    let user = function(code, json!({})).await;
    for (path, cause) in [
        ("map", "type Map"),
        ("function", "type Function"),
        ("nested", "type Response"),
        ("used", "already been read"),
        ("objects", "text or bytes"),
        ("unopened", "absent.txt"),
    ] {
        user.call(&format!("f/{path}")).await.expect_error(500, cause);
    }
}

#[test]
async fn request_and_response_are_expresss_own() {
    let code = r#"const express = require("express");
    const use = (middleware, { request, response }) =>
      new Promise((resolve, reject) => middleware(request, response, (error) => (error ? reject(error) : resolve())));
    module.exports = async (context) => {
      const { request, response } = context;
      if (request.path === "/file") return void response.sendFile(__filename, { end: 4 });
      await use(express.text({ type: "image/svg+xml" }), context);
      response.vary("Accept").flushHeaders();
      const own = express.request.isPrototypeOf(request) && express.response.isPrototypeOf(response);
      const ours = Object.keys(request.headers).concat(request.rawHeaders).filter((name) => /^x-console/.test(name));
      response.end(JSON.stringify([own, request.body, `${request.rawBody}`, request.accepts("json", "html"), request.ip, ours]));
    };"#;
    let user = function(code, json!({})).await;
    let request = post(&user, "f/").header("content-type", "image/svg+xml").header("accept", "text/html");
    let reply = request.body("<svg/>").await.expect(200);
    assert_eq!(reply.json(), json!([true, "<svg/>", "<svg/>", "html", "127.0.0.1", []]));
    assert!(reply.header("vary").unwrap().contains("Accept"));
    assert_eq!(user.call("f/file").await.expect(200).text(), "const");
}

#[test]
async fn express_is_loaded_only_for_its_own_members() {
    let code = r#"const loaded = () => Object.keys(require.cache).some((file) => file.includes("/express/"));
    module.exports = ({ request: r }) => [r.method, r.query, r.body, loaded(), r.get("content-type"), loaded()];"#;
    let reply = post(&function(code, json!({})).await, "f/?a=1").json(json!([2])).await.expect(200);
    assert_eq!(reply.json(), json!(["POST", {"a": "1"}, [2], false, "application/json", true]));
}

#[test]
async fn libraries_are_provided_with_or_without_a_sandbox_and_a_projects_own_win() {
    needs!(OwnServer, LocalEngine, Node);
    let unjailed = Server::builder().flag("--sandbox", "off").start().await;
    let main = "import express from 'express'; import { Hono } from 'hono'; export default () => [express, Hono.name];";
    let files = [("main.mjs", main), ("node_modules/express/index.js", "module.exports = 'own';")];
    for user in [shared().await.user(), unjailed.user()] {
        user.upload("f", Node, &zip(&files), &[]).await.expect(201);
        assert_eq!(user.output("f").await, r#"["own","Hono"]"#);
    }
}

#[test]
async fn headers_are_utf8_both_ways() {
    let code = r#"module.exports = ({ request, response }) => {
      response.set("x-set", request.get("x-name"));
      return { status: 200, body: "тело", headers: { "content-disposition": `attachment; filename=${request.get("x-name")}` } };
    };"#;
    let reply = function(code, json!({})).await.call("f/").header("x-name", "отчёт é").await.expect(200);
    assert_eq!(reply.headers["x-set"].as_bytes(), "отчёт é".as_bytes());
    assert_eq!(reply.headers["content-disposition"].as_bytes(), "attachment; filename=отчёт é".as_bytes());
    assert_eq!(reply.text(), "тело");
}

#[test]
async fn a_body_is_read_right_or_refused_with_the_cause() {
    let user = function("module.exports = ({ request }) => [request.body];", json!({})).await;
    let send = |kind: &str, body: &[u8]| post(&user, "f/").header("content-type", kind).body(body.to_vec());
    let form = "application/x-www-form-urlencoded";
    for (kind, body, parsed) in [
        ("text/plain; charset=windows-1251", &b"\xe4\xe0"[..], json!("да")),
        ("application/json; charset=\"Windows-1251\"", b"[\"\xe4\xe0\"]", json!(["да"])),
        (&format!("{form}; charset=windows-1251"), b"%E4=%E0+1", json!({"д": "а 1"})),
        (form, "a=да&b=%D0%B4%2B".as_bytes(), json!({"a": "да", "b": "д+"})),
    ] {
        assert_eq!(send(kind, body).await.expect(200).json(), json!([parsed]));
    }
    let fields: Vec<_> = (0..1500).map(|number| format!("f{number}=x")).collect();
    let parsed = send(form, fields.join("&").as_bytes()).await.expect(200).json();
    assert_eq!(parsed[0].as_object().unwrap().len(), 1500);
    for (kind, body, cause) in [
        ("text/plain; charset=klingon", &b"a"[..], "klingon is not known"),
        ("text/plain", b"\xe4\xe0", "not valid utf-8"),
        (form, b"a=%E4%E0", "not valid utf-8"),
    ] {
        let reply = send(kind, body).await.expect(400);
        assert!(reply.text().contains(cause), "{reply:?}");
    }

    let user = function("module.exports = (event) => [event];", json!({"handler_style": "event"})).await;
    let request = post(&user, "f/").header("content-type", "text/plain; charset=windows-1251");
    assert_eq!(request.body(&b"\xe4\xe0"[..]).await.expect(200).json(), json!(["да"]));
}

#[test]
async fn what_a_call_leaves_behind_is_its_own() {
    // The second call sets off what the first one left, and runs until that has happened.
    let code = r#"let release;
    module.exports = async ({ request }) => {
      if (request.url === "/first") {
        new Promise((resolve) => (release = resolve)).then(() => { console.log("late print"); throw new Error("late rejection"); });
      } else {
        release();
        await new Promise((resolve) => setTimeout(resolve, 50));
        console.log("second");
      }
    };"#;
    let user = function(code, json!({})).await;
    let first = user.call("f/first").await.expect(200);
    let second = user.call("f/second").await.expect(200);
    let entry = recorded(&user, id_of(&first), "late rejection").await;
    assert!(entry["logs"].as_str().unwrap().starts_with("late print\n"), "{entry:#}");
    assert_eq!(user.log_of("f", &second).await, "second\n");
}

#[test]
async fn calls_that_share_a_process_keep_their_logs_and_failures() {
    // No call answers before all are in one process. pino takes `process.stdout` on the same condition.
    let code = r#"const { stdout } = process;
    const write = stdout.write !== stdout.constructor.prototype.write ? (line) => stdout.write(line) : () => {};
    let waiting = 0, release;
    const all = new Promise((resolve) => (release = resolve));
    module.exports = async ({ request: { query: { n } } }) => {
      console.log("before", n);
      if (n && ++waiting === 8) release();
      if (n) await all;
      write(`after ${n}\n`);
      if (n === "0") await new Promise(() => setTimeout(() => { throw new Error("only mine"); }));
      return n;
    };"#;
    let user = function(code, json!({"concurrency": 8})).await;
    user.call("f/").await.expect(200);
    let replies = join_all((0..8).map(|number| user.call(&format!("f/?n={number}")).into_future())).await;
    assert!(replies[0].status == 500 && replies[0].text().contains("only mine"), "{:?}", replies[0]);
    for (number, reply) in replies.iter().enumerate().skip(1) {
        assert_eq!((reply.status, reply.text()), (200, number.to_string()));
        assert_eq!(user.log_of("f", reply).await, format!("before {number}\nafter {number}\n"));
    }
}

#[test]
async fn work_may_outlive_the_answer() {
    let common = r#"let release;
    const later = () => new Promise((resolve) => (release = resolve)).then(() => { console.log("stored"); throw new Error("then failed"); });
    const answer = (url, { waitUntil }) => { url.endsWith("/go") ? release() : waitUntil(later()); return new Response("ok"); };"#;
    for (style, export) in [
        ("fission", "module.exports = (context) => answer(context.request.url, context);"),
        ("app", "module.exports = { fetch: (request, env, ctx) => answer(request.url, ctx) };"),
    ] {
        let user = function(&format!("{common}\n{export}"), json!({"handler_style": style, "concurrency": 2})).await;
        let reply = user.call("f/").await.expect(200);
        assert_eq!(reply.text(), "ok");
        user.call("f/go").await.expect(200);
        let entry = recorded(&user, id_of(&reply), "then failed").await;
        assert!(entry["logs"].as_str().unwrap().starts_with("stored\n"), "{entry:#}");
    }
}

#[test]
async fn a_stream_keeps_to_its_readers_pace_and_ends_when_it_leaves() {
    let common = r#"const { Readable } = require("node:stream"), { pipeline } = require("node:stream/promises");
    let made = 0;
    const next = () => Buffer.alloc(65536, made++ ? "x" : "first ");
    async function* parts() { try { while (made < 4000) yield next(); } finally { console.log("ended"); } }
    const web = () => new ReadableStream({ pull: (queue) => queue.enqueue(next()), cancel: () => console.log("ended") });
    const handler = (stream) => (context) => (context.request.url === "/made" ? String(made) : stream(context));"#;
    for (style, export) in [
        ("fission", "handler(parts)"),
        ("fission", "handler(() => new Response(web()))"),
        ("fission", "handler(({ response }) => { Readable.from(parts()).pipe(response); })"),
        ("fission", "handler(({ response }) => pipeline(parts, response))"),
        ("app", "{ fetch: ({ url }) => new Response(url.endsWith('/made') ? String(made) : web()) }"),
    ] {
        // Slots to spare: a busy Fission frees one late, and `/made` must not get a pod of its own.
        let fields = json!({"handler_style": style, "concurrency": 10});
        let user = function(&format!("{common}\nmodule.exports = {export};"), fields).await;
        let mut stream = user.call("f/").stream().await;
        stream.until("first").await;
        let mut before = 0;
        let stalled = async || {
            let made: u32 = user.call("f/made").await.expect(200).text().parse().unwrap();
            (std::mem::replace(&mut before, made) == made).then_some(made)
        };
        let made = eventually("the source waits", stalled).await;
        assert!((1..1000).contains(&made), "{export} made {made} chunks");
        let id = stream.headers["x-request-id"].to_str().unwrap().to_owned();
        drop(stream);
        assert_eq!(recorded(&user, &id, "ended").await["logs"], "ended\n", "{export}");
    }
}

#[test]
async fn a_handler_that_heeds_its_signal_times_out_and_keeps_its_process() {
    let code = r#"let calls = 0;
    module.exports = async ({ request, signal }) => {
      calls++;
      if (request.url === "/hang") await require("node:timers/promises").setTimeout(1e6, 0, { signal }).finally(() => console.log("stopped"));
      return String(calls);
    };"#;
    let user = function(code, json!({"concurrency": 2, "timeout": 2})).await;
    let hung = user.call("f/hang").await;
    assert!(hung.text().contains("timed out"), "{hung:?}");
    recorded(&user, id_of(&hung), "stopped").await;
    assert_eq!(user.call("f/").await.expect(200).text(), "2");
}

#[test]
async fn a_websocket_is_one_call_with_its_own_log() {
    let user = app(r#"const server = require("express")().get("/", (req, res) => res.send("page")).listen(3000);
    new (require("ws").WebSocketServer)({ server, path: "/echo" }).on("connection", (socket, request) => {
      socket.send(request.socket.remoteAddress);
      socket.on("message", (text) => { console.log(`got ${text}`); if (text == "throw") throw new Error("it broke"); socket.send(`${text}!`); });
    });"#)
    .await;
    assert_eq!(user.call("f/").await.expect(200).text(), "page");
    assert!(user.websocket(&user.fn_path("f/other")).await.unwrap_err().starts_with("HTTP/1.1 400"));
    let path = user.fn_path("f/echo");
    let (mut one, mut other) = (user.websocket(&path).await.unwrap(), user.websocket(&path).await.unwrap());
    for (socket, text) in [(&mut one, "one"), (&mut other, "other")] {
        assert_eq!(socket.receive().await.unwrap(), "127.0.0.1");
        socket.send(text).await;
        assert_eq!(socket.receive().await.unwrap(), format!("{text}!"));
    }
    one.send("throw").await;
    assert_eq!(one.receive().await, None);
    other.send("still").await;
    assert_eq!(other.receive().await.unwrap(), "still!");
    drop(other);
    let both = async || {
        let mut logs = Vec::new();
        for call in user.read("/v1/functions/f/invocations").await.as_array().unwrap() {
            let entry = user.read(&format!("/v1/functions/f/invocations/{}", call["id"].as_str().unwrap())).await;
            logs.push(entry["logs"].as_str().unwrap_or("").to_owned());
        }
        let has = |start| logs.iter().any(|log| log.starts_with(start));
        (has("got one\ngot throw\n") && has("got other\ngot still\n")).then_some(())
    };
    eventually("each connection has its own log", both).await;
}

#[test]
async fn a_failure_in_mid_stream_cuts_the_answer() {
    let common = r#"const pause = () => new Promise((resolve) => setTimeout(resolve, 50));
    async function* parts() { yield Buffer.from("part"); await pause(); throw new Error("it broke"); }
    const web = () => require("node:stream").Readable.toWeb(require("node:stream").Readable.from(parts()));"#;
    for (style, export) in [
        ("fission", "parts"),
        ("fission", "async ({ response }) => { response.write('part'); await pause(); throw new Error('it broke'); }"),
        ("app", "{ fetch: () => new Response(web()) }"),
    ] {
        let user = function(&format!("{common}\nmodule.exports = {export};"), json!({"handler_style": style})).await;
        let outcome = user.call("f/").try_send().await;
        assert!(outcome.is_err(), "{export}: {outcome:?}");
    }
}

#[test]
async fn variables_that_node_reads_as_it_starts_are_in_force() {
    needs!(Node, Tool("openssl"));
    let folder = scratch("authority");
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem \
                   -subj /CN=own -addext subjectAltName=DNS:own.test";
    run(Command::new(tool("openssl").unwrap()).args(request.split(' ')).current_dir(&folder));
    let read = |name| fs::read_to_string(folder.join(name)).unwrap();
    let main = r#"const { once } = require("node:events"), fs = require("node:fs"), tls = require("node:tls");
    module.exports = async () => {
      const path = `/tmp/tls-${process.pid}-${Date.now()}`;
      const server = tls.createServer({ key: fs.readFileSync("key.pem"), cert: fs.readFileSync("ca.pem") }).listen(path);
      const client = tls.connect({ path, servername: "own.test", rejectUnauthorized: false });
      await once(client, "secureConnect");
      client.end(), server.close();
      return [client.authorized, Error.stackTraceLimit];
    };"#;
    let files = [("main.js", main.to_owned()), ("key.pem", read("key.pem")), ("ca.pem", read("ca.pem"))];
    let user = shared().await.user();
    user.upload("f", Node, &zip(&files), &[]).await.expect(201);
    assert_eq!(user.output("f").await, "[false,50]");
    let variables = json!({"NODE_EXTRA_CA_CERTS": "ca.pem", "NODE_OPTIONS": "--stack-trace-limit=7"});
    user.patch("functions/f").json(json!({"env_vars": variables})).await.expect(200);
    assert_eq!(user.output("f").await, "[true,7]");
}

#[test]
async fn an_express_application_runs_exported_or_listening() {
    let common = r#"const express = require("express");
    const app = express().use(express.json());
    app.post("/items/:id", (req, res) => {
      console.log("saw", req.params.id);
      res.status(201).json([req.params.id, req.query, req.body, req.ip, req.protocol, req.baseUrl, req.originalUrl]);
    });
    app.get("/fail", () => { throw new Error("a secret"); });"#;
    for start in [
        "module.exports = app;",
        "app.listen(process.env.PORT || 80, '0.0.0.0');",
        "if (require.main === module) setTimeout(() => { const server = app.listen(0, () => server.address().port); }, 20);",
        "module.exports = require('node:http').createServer(app);",
    ] {
        let user = app(&format!("{common}\n{start}")).await;
        let reply = post(&user, "f/items/a%2Fb?x=1").json(json!([2])).await.expect(201);
        let (prefix, called) = (user.fn_path("f"), user.fn_path("f/items/a%2Fb?x=1"));
        assert_eq!(reply.json(), json!(["a/b", {"x": "1"}, [2], "127.0.0.1", "http", prefix, called]), "{start}");
        recorded(&user, id_of(&reply), "saw a/b").await;
        let failed = user.call("f/fail").await.expect(500);
        assert!(!failed.text().contains("a secret"), "{failed:?}");
        recorded(&user, id_of(&failed), "a secret").await;
    }
}

#[test]
async fn a_hono_application_gets_its_variables_and_its_caller() {
    let common = r#"import { Hono } from "hono";
    import { serve } from "@hono/node-server";
    import { getConnInfo } from "@hono/node-server/conninfo";
    const app = new Hono().post("/items/:id", async (c) =>
      c.json([c.req.param("id"), await c.req.text(), getConnInfo(c).remote.address, c.env.WORD ?? null]));"#;
    for (start, word) in
        [("export default app;", json!("hi")), ("serve({ fetch: app.fetch, port: 3000 });", json!(null))]
    {
        let fields = json!({"handler_style": "app", "env_vars": {"WORD": "hi"}});
        let user = function(&format!("{common}\n{start}"), fields).await;
        assert_eq!(
            post(&user, "f/items/7").body("sent").await.expect(200).json(),
            json!(["7", "sent", "127.0.0.1", word])
        );
        user.call("f/elsewhere").await.expect(404);
    }
}

#[test]
async fn code_in_the_wrong_style_names_the_setting() {
    for (style, code) in [
        ("fission", "module.exports = require('express')();"),
        ("event", "export default { fetch: () => new Response('') };"),
        ("fission", "module.exports = (req, res) => res.end('');"),
        ("fission", "require('node:http').createServer().listen(0, '127.0.0.1');"),
        ("app", "module.exports = async (context) => 'hello';"),
        ("app", "setInterval(() => {}, 1000); module.exports = (context, callback) => callback(200);"),
    ] {
        function(code, json!({"handler_style": style})).await.call("f/").await.expect_error(500, "handler_style");
    }
}

#[test]
async fn an_exported_application_is_served_once_its_start_has_finished() {
    let common = r#"let state = "loaded";
    const app = require("express")().get("/", (req, res) => res.send(state));
    async function start() { await new Promise((resolve) => setTimeout(resolve, 300)); state = "started"; app.listen(3000); }
    module.exports = app;"#;
    for (rest, state) in [("start();", "started"), ("if (process.env.ABSENT) start();", "loaded")] {
        assert_eq!(app(&format!("{common}\n{rest}")).await.call("f/").await.expect(200).text(), state);
    }
}

#[test]
async fn a_sockets_timeout_ends_with_the_call_that_set_it() {
    let code = r#"module.exports = (req, res) => {
      if (req.url === "/slow") return void setTimeout(() => res.end("slow"), 600);
      req.setTimeout(300);
      res.end("quick");
      setTimeout(() => req.setTimeout(100), 100);
    };"#;
    let user = function(code, json!({"handler_style": "app", "concurrency": 1})).await;
    for path in ["quick", "slow"] {
        assert_eq!(user.call(&format!("f/{path}")).await.expect(200).text(), path);
    }
}
