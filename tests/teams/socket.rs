//! A function's socket: state, jobs and calls of other functions, and the clients for them.

use std::path::Path;
use std::process::Command;

use futures_util::future::join_all;

use crate::support::*;
use crate::v1::finished;

/// Sends `[method, path, headers, body]` on the socket, and answers with the status and the text.
const SENDS: &str = "import http.client, os, socket
def main(event):
    method, path, headers, body = event
    connection = http.client.HTTPConnection('localhost')
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(os.environ['CONSOLE_SOCKET'])
    connection.request(method, path, body, headers)
    response = connection.getresponse()
    return [response.status, response.read().decode()]";

const ECHO: &str = "def main(event, context):
    if 'raise' in event: raise ValueError('as asked')
    if 'bytes' in event: return b'\\xff\\x00'
    if 'text' in event: return event['text']
    return {'got': event, 'trace': context.request.headers.get('traceparent')}, event.get('status', 200)";

/// With `await` taken out, it is a blocking handler.
const PYTHON_TOUR: &str = "from fission_console import ConsoleError
async def main(event, context):
    kv, key, seen = context.kv, 'a b/ключ?%+', []
    seen += [await kv.get(key), await kv.get(key, 0), await kv.put(key, {'é': [1]}, ttl=60), await kv.get(key)]
    _, etag = await kv.entry(key)
    seen += [await kv.put(key, 1, if_absent=True), await kv.put(key, 2, if_match=etag), await kv.put(key, 3, if_match=etag)]
    seen += [await kv.add(key, 5), await kv.add('n'), await kv.list(), await kv.list('a b'), await kv.list(after=key)]
    seen += [await kv.delete(key), await kv.delete(key), await kv.put('n', 'x' * 900_000), len(await kv.get('n'))]
    seen += [(await context.jobs.start('echo', {'n': 1}, name=context.function_name))['name']]
    seen += [(await context.invoke('echo', {'n': 2}))['got'], await context.invoke('echo', {'text': '1'})]
    seen += [list(await context.invoke('echo', {'bytes': 1}))]
    for attempt in [
        lambda: kv.put('n', 'x' * 3_000_000), lambda: kv.add('n'), lambda: context.jobs.start('echo', delay=10**9),
        lambda: context.invoke('absent'), lambda: context.invoke('echo', {'status': 418}), lambda: context.invoke('echo', {'raise': 1}),
    ]:
        try: await attempt()
        except ConsoleError as error: seen.append([error.status, error.code, 'as asked' in str(error)])
    return seen + [await kv.delete('n')]";

const NODE_TOUR: &str = "const { ConsoleError } = require('fission-console');
module.exports = async ({ kv, jobs, invoke, functionName }) => {
  const key = 'a b/ключ?%+';
  const seen = [await kv.get(key), await kv.get(key, 0), await kv.put(key, {é: [1]}, {ttl: 60}), await kv.get(key)];
  const { etag: ifMatch } = await kv.entry(key);
  seen.push(await kv.put(key, 1, {ifAbsent: true}), await kv.put(key, 2, {ifMatch}), await kv.put(key, 3, {ifMatch}));
  seen.push(await kv.add(key, 5), await kv.add('n'), await kv.list(), await kv.list('a b'), await kv.list('', {after: key}));
  seen.push(await kv.delete(key), await kv.delete(key), await kv.put('n', 'x'.repeat(9e5)), (await kv.get('n')).length);
  seen.push((await jobs.start('echo', {n: 1}, {name: functionName})).name);
  seen.push((await invoke('echo', {n: 2})).got, await invoke('echo', {text: '1'}), [...await invoke('echo', {bytes: 1})]);
  for (const attempt of [
    () => kv.put('n', 'x'.repeat(3e6)), () => kv.add('n'), () => jobs.start('echo', {}, {delay: 1e9}),
    () => invoke('absent'), () => invoke('echo', {status: 418}), () => invoke('echo', {raise: 1}),
  ]) {
    await attempt().catch((error) => {
      if (!(error instanceof ConsoleError)) throw error;
      seen.push([error.status, error.code, error.message.includes('as asked')]);
    });
  }
  return [...seen, await kv.delete('n')];
};";

/// Calls itself until `event.n` is 0.
const COUNTS_DOWN: &str = "def main(event, context):
    return {'depth': context.invoke(context.function_name, {'n': event['n'] - 1})['depth'] + 1 if event['n'] else 0}";

/// What a function answered, as JSON.
async fn result(user: &Client, name: &str, event: Value) -> Value {
    let invoked = user.invoke(name, event).await;
    assert_eq!(invoked["status"], 200, "{invoked}");
    serde_json::from_str(invoked["response_raw"].as_str().unwrap()).unwrap()
}

/// Why a function failed.
async fn failure(user: &Client, name: &str, event: Value) -> String {
    let invoked = user.invoke(name, event).await;
    invoked["error"].as_str().unwrap_or_else(|| panic!("{invoked}")).into()
}

#[test]
async fn the_clients_keep_state_start_jobs_and_invoke() {
    let user = shared().await.user();
    user.create("echo", Python, ECHO).await;
    let blocking = PYTHON_TOUR.replace("await ", "").replace("async ", "");
    let tours = [("blocking", Python, &*blocking), ("awaiting", Python, PYTHON_TOUR), ("node", Node, NODE_TOUR)];
    for (name, language, code) in tours.into_iter().filter(|(_, language, _)| offered(*language)) {
        user.create(name, language, code).await;
        let key = "a b/ключ?%+";
        let expected = json!([
            null, 0, true, {"é": [1]}, false, true, false, 7, 1, [key, "n"], [key], ["n"], true, false, true, 900_000,
            name, {"n": 2}, "1", [255, 0],
            [413, "too_large", false], [409, "conflict", false], [400, "invalid_input", false],
            [404, "not_found", false], [418, "function_error", false], [500, "function_error", true],
            true,
        ]);
        assert_eq!(result(&user, name, json!({})).await, expected, "{name}");
        assert_eq!(finished(&user, name).await["result"]["got"], json!({"n": 1}));
    }
}

#[test]
async fn of_two_swaps_that_found_no_key_only_the_first_is_stored() {
    let python = "def main(event, context):
    _, etag = context.kv.entry('py')
    return [context.kv.put('py', n, if_match=etag) for n in (1, 2)] + [context.kv.get('py')]";
    let node = "module.exports = async ({ kv }) => {
  const { etag: ifMatch } = await kv.entry('js');
  return [await kv.put('js', 1, {ifMatch}), await kv.put('js', 2, {ifMatch}), await kv.get('js')];
};";
    let user = shared().await.user();
    for (name, language, code) in [("py", Python, python), ("js", Node, node)] {
        if offered(language) {
            user.create(name, language, code).await;
            assert_eq!(result(&user, name, json!({})).await, json!([true, false, 1]), "{name}");
        }
    }
}

#[test]
async fn code_imports_the_clients_and_may_use_them_as_it_loads() {
    needs!(Node);
    let user = shared().await.user();
    let python = "import asyncio, fission_console
from fission_console.aio import kv
fission_console.kv.add('loads')
async def main(): return len(set(await asyncio.gather(*[kv.add('python') for _ in range(300)])))";
    user.create("python", Python, python).await;
    let server = "import { createServer } from 'node:http'; import { count } from './lib/count.js';
createServer(async (request, response) => response.end(String(await count()))).listen(3000);";
    let count = "import { kv } from 'fission-console';
await kv.add('loads');
export const count = async () => new Set(await Promise.all(Array.from({length: 300}, () => kv.add('node')))).size;";
    let (files, fields) = (zip(&[("server.js", server), ("lib/count.js", count)]), [("handler_style", "app")]);
    user.upload("node", Node, &files, &fields).await.expect(201);
    for name in ["python", "node"] {
        assert_eq!(user.call(name).await.expect(200).text(), "300");
        assert_eq!(user.read(&format!("/v1/kv/{name}")).await, 300);
    }
    let typed = "import { kv } from 'fission-console';\nexport default async (): Promise<number> => kv.get('node');";
    user.upload("typed", Node, &zip(&[("main.ts", typed)]), &[]).await.expect(201);
    assert_eq!(user.output("typed").await, "300");
    // The load check runs it too.
    let loads = number(&user.read("/v1/kv/loads").await);
    user.put_code("python", &format!("{python}\n")).await.expect(200);
    assert!(loads >= 2 && number(&user.read("/v1/kv/loads").await) > loads);
}

#[test]
async fn a_socket_reaches_only_its_own_tenant_and_only_its_routes() {
    let (user, other) = (shared().await.user(), shared().await.user());
    user.create("sends", Python, SENDS).await;
    other.create("theirs", Python, SENDS).await;
    user.put("/v1/kv/k").body("mine").await.expect(204);
    other.put("/v1/kv/k").body("theirs").await.expect(204);
    let send = async |method: &str, path: &str, body: &str| {
        result(&user, "sends", json!([method, path, {"X-Auth-Token": other.token()}, body])).await
    };

    assert_eq!(send("GET", "/v1/kv/k", "").await, json!([200, "mine"]));
    assert_eq!(result(&other, "theirs", json!(["GET", "/v1/kv/k", {}, ""])).await, json!([200, "theirs"]));
    assert_eq!(send("DELETE", "/v1/kv/k", "").await[0], 204);
    assert_eq!(other.get("/v1/kv/k").await.expect(200).text(), "theirs");
    let id = other.read("/v1/functions/theirs").await["id"].take();
    for function in ["theirs", id.as_str().unwrap()] {
        assert_eq!(send("POST", &format!("/v1/functions/{function}/invoke"), "{}").await[0], 404);
        assert_eq!(send("POST", "/v1/jobs", &json!({"function": function}).to_string()).await[0], 404);
    }
    assert_eq!(send("GET", "/v1/kv?prefx=a", "").await[0], 400);

    let theirs = format!("/v1/namespaces/{}/kv/k", other.sless());
    for (method, path) in [
        ("GET", &*theirs),
        ("GET", &user.fn_path("sends")),
        ("GET", "/v1/functions/sends"),
        ("DELETE", "/v1/functions/sends"),
        ("GET", "/v1/jobs"),
        ("POST", "/v1/keys"),
        ("GET", "/v1/admin/tenants"),
        ("GET", "/console/api/functions"),
        ("GET", "/metrics"),
        ("POST", "/report/a/b/socket"),
    ] {
        let answer = send(method, path, "").await;
        assert!(answer[0] == 403 && answer[1].as_str().unwrap().contains("serves only"), "{method} {path}: {answer}");
    }
}

#[test]
async fn the_report_port_serves_state_only_after_a_functions_key() {
    needs!(FissionEngine, OwnServer);
    let address = format!("127.0.0.1:{}", free_port());
    let url = format!("http://{address}");
    let server = Server::builder().flag("--report-listen", &address).flag("--report-url", &url).start().await;
    server.check("reports", true).await;
    let (user, port) = (server.user(), Server::at(url));
    user.create("f", Python, &says("hello")).await;
    let stranger = port.login(user.token());
    for sender in ["f", "f/check-0123456789ab"] {
        let opening = stranger.post(&format!("/report/{}/{sender}/socket", user.namespace()));
        opening.header("X-Console-Report-Key", "wrong").await.expect(401);
    }
    stranger.get("/v1/kv").await.expect(404);
}

#[test]
async fn a_request_waits_for_a_server_that_is_slow_to_check_the_key() {
    needs!(FissionEngine, OwnServer);
    let address = format!("127.0.0.1:{}", free_port());
    let server = Server::builder().flag("--report-listen", &address).flag("--report-url", format!("http://{address}"));
    let mut server = server.start().await;
    let user = server.user();
    let code =
        "import threading\nfrom fission_console import kv\ndef main(): threading.Timer(1, kv.add, ['late']).start()";
    user.create("f", Python, code).await;
    user.invoke("f", json!({})).await;
    server.pause(tokio::time::sleep(std::time::Duration::from_secs(8))).await;
    eventually("it has counted", async || (user.get("/v1/kv/late").await.status == 200).then_some(())).await;
}

#[test]
async fn history_links_a_caller_and_its_callees_and_the_trace_goes_on() {
    const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
    let user = shared().await.user();
    user.create("echo", Python, ECHO).await;
    user.create("plain", Python, SENDS).await;
    // Both calls are in the process before either invokes.
    let code = "import asyncio
arrived, both = [], asyncio.Event()
async def main(event, context):
    arrived.append(1)
    if len(arrived) == 2: both.set()
    await both.wait()
    await context.jobs.start('echo', name=event['job'])
    return await context.invoke('echo')";
    // One to spare, since Fission may still count the request that started the pod.
    user.create_with("shared", Python, code, json!({"concurrency": 3})).await;
    let invoke = async |name: &str, event: Value| {
        let request = user.post(&format!("/v1/functions/{name}/invoke"));
        request.header("traceparent", &format!("00-{TRACE}-00f067aa0ba902b7-01")).json(event).await.expect(200).json()
    };
    let calls = [
        ("plain", json!(["POST", "/v1/functions/echo/invoke", {}, "{}"])),
        ("shared", json!({"job": "one"})),
        ("shared", json!({"job": "two"})),
    ];
    let answers = join_all(calls.iter().map(|(name, event)| invoke(name, event.clone()))).await;
    for ((name, _), invoked) in calls.iter().zip(answers) {
        assert!(invoked["response_raw"].as_str().unwrap().contains(TRACE), "{invoked}");
        let call = user.read(&format!("/v1/functions/{name}/invocations/{}", invoked["id"].as_str().unwrap())).await;
        let [link] = &call["callees"].as_array().unwrap()[..] else { panic!("{call}") };
        assert_eq!((&link["function"], &call["caller"]), (&json!("echo"), &Value::Null));
        let id = link["invocation_id"].as_str().unwrap();
        let callee = user.read(&format!("/v1/functions/echo/invocations/{id}")).await;
        assert_eq!(callee["caller"], json!({"function": name, "invocation_id": invoked["id"]}));
    }
    assert!(finished(&user, "one").await["result"]["trace"].as_str().unwrap().contains(TRACE));
}

#[test]
async fn calls_nest_only_so_deep() {
    let user = shared().await.user();
    user.create_with("down", Python, COUNTS_DOWN, json!({"concurrency": 16})).await;
    assert_eq!(result(&user, "down", json!({"n": 8})).await, json!({"depth": 8}));
    assert!(failure(&user, "down", json!({"n": 9})).await.contains("nested more than 8 deep"));

    // It names no call, and says that it has no callers.
    user.create_with("plain", Python, SENDS, json!({"concurrency": 16})).await;
    let path = "/v1/functions/plain/invoke";
    let event = (0..9).fold(
        json!(["GET", "/v1/kv", {}, ""]),
        |inner, _| json!(["POST", path, {"X-Console-Callers": ""}, inner.to_string()]),
    );
    assert!(result(&user, "plain", event).await.to_string().contains("nested more than 8 deep"));
}

#[test]
async fn a_nested_call_does_not_wait_for_room_that_its_callers_hold() {
    needs!(OwnServer);
    let server = Server::builder().flag("--quota-pods", "1").start().await;
    let user = server.user();
    user.create("down", Python, COUNTS_DOWN).await;
    user.create("outer", Python, "def main(event, context): return context.invoke('down', {'n': 0})").await;
    for name in ["down", "outer"] {
        let cause = failure(&user, name, json!({"n": 1})).await;
        assert!(cause.contains("its callers hold the quota"), "{name}: {cause}");
    }
    assert_eq!(result(&user, "down", json!({"n": 0})).await, json!({"depth": 0}));
}

#[test]
async fn a_nested_call_waits_for_a_worker_that_will_come_free() {
    needs!(OwnServer);
    let server = Server::builder().flag("--function-concurrency", "1").start().await;
    let user = server.user();
    user.create("slow", Python, "import time\ndef main(event): time.sleep(0.5); return event").await;
    let code = "import asyncio
async def main(event, context): return await asyncio.gather(*[context.invoke('slow', [n]) for n in range(3)])";
    user.create("outer", Python, code).await;
    assert_eq!(result(&user, "outer", json!({})).await, json!([[0], [1], [2]]));
}

#[test]
async fn the_documented_handlers_of_the_other_languages_count() {
    let page = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/handlers.md")).unwrap();
    let (user, section) = (shared().await.user(), page.split_once("### The socket in Go, PHP and Ruby").unwrap().1);
    let mut visits = 0;
    for language in [Go, Php, Ruby].into_iter().filter(|language| offered(*language)) {
        let code = section.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0;
        user.create(language.name(), language, code).await;
        for _ in 0..2 {
            visits += 1;
            assert_eq!(result(&user, language.name(), json!({})).await, json!({"value": visits}), "{language}");
        }
    }
}

#[test]
async fn a_function_that_runs_alone_is_told_that_it_has_no_server() {
    needs!(LocalEngine);
    let folder = scratch("alone");
    let code = "import fission_console
def main():
    try: fission_console.kv.get('a')
    except fission_console.ConsoleError as error: return f'{error.code}: {error}'";
    std::fs::write(folder.join("main.py"), code).unwrap();
    let mut agent = Command::new(env!("CARGO_BIN_EXE_fission-console-agent"));
    agent.args("serve python --name=f --style=fission --file=main.py --symbol=main".split(' '));
    agent.args(["--port=0", "--address=127.0.0.1", "--root"]).arg(&folder).env("TMPDIR", &folder);
    let agent = Process::spawn(agent.env("PATH", path_with_tools()));
    let listens = async || Some(agent.stdout().split_once("listening on ")?.1.split_once('\n')?.0.to_owned());
    let image = Server::at(format!("http://{}", eventually("the agent listens", listens).await));
    let said = image.anonymous().get("/").await.expect(200).text();
    assert!(said.starts_with("upstream_unavailable: this function has no server behind it"), "{said}");
}

#[test]
async fn connections_stay_within_the_open_files_and_idle_ones_keep_nobody_waiting() {
    needs!(OwnServer, LocalEngine);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 256 && exec "$@""#, "sh"]);
    let server = Server::builder().through(&limited).start().await;
    let (user, other) = (server.user(), server.user());
    // It keeps every connection that the server leaves open, and gives the count of those.
    let keeps = "import os, socket
kept = []
def main():
    opened = [socket.socket(socket.AF_UNIX) for _ in range(100)]
    for connection in opened:
        connection.connect(os.environ['CONSOLE_SOCKET'])
        connection.sendall(b'GET /v1/kv HTTP/1.1\\r\\nhost: localhost\\r\\n\\r\\n')
    for connection in opened:
        answer = connection.recv(65536)
        assert answer.startswith(b'HTTP/1.1 200'), answer
        connection.close() if b'connection: close' in answer else kept.append(connection)
    return [len(kept)]";
    let burst = "import asyncio
async def main(event, context): return [len(set(await asyncio.gather(*[context.kv.add('n') for _ in range(100)])))]";
    for user in [&user, &other] {
        user.create("keeps", Python, keeps).await;
        // Of 16 in all, a tenant has 4, and keeps 2.
        assert_eq!(result(user, "keeps", json!({})).await, json!([2]));
    }
    user.create("burst", Python, burst).await;
    assert_eq!(result(&user, "burst", json!({})).await, json!([100]));
}

#[test]
async fn an_answer_that_only_claims_to_be_json_is_given_as_text() {
    let user = shared().await.user();
    user.create("wrong", Python, "def main(): return '{oops', 200, {'Content-Type': 'application/json'}").await;
    let python = "def main(event, context): return [context.invoke('wrong')]";
    let node = "module.exports = async ({ invoke }) => [await invoke('wrong')];";
    for (name, language, code) in [("py", Python, python), ("js", Node, node)] {
        if offered(language) {
            user.create(name, language, code).await;
            assert_eq!(result(&user, name, json!({})).await, json!(["{oops"]), "{name}");
        }
    }
}
