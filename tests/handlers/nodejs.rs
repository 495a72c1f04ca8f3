use super::*;

#[test]
async fn the_request_is_like_expresss() {
    needs!(Node);
    let code = r#"module.exports = async ({ request: r }) =>
        ({ status: 200, body: [r.body ?? null, r.query, r.params, r.get("X-Kind"), r.is("json")] });"#;
    let function = Function::new(Node, code).await;
    let post =
        |kind, body| function.post("42?x=1&x=2&y=").header("x-kind", "a").header("content-type", kind).body(body);
    for (kind, body, parsed, is_json) in [
        ("application/json; charset=utf-8", "\u{feff}{\"a\":1}", json!({"a": 1}), json!("json")),
        ("application/x-www-form-urlencoded", "a=1&b=%26", json!({"a": "1", "b": "&"}), json!(false)),
        ("application/x-www-form-urlencoded", "{\"a\":1}", json!({"a": 1}), json!(false)),
        ("text/csv", "a,b", json!("a,b"), json!(false)),
        ("image/png", "PNG", json!(null), json!(false)),
    ] {
        let seen = post(kind, body).await.expect(200).json();
        assert_eq!(seen, json!([parsed, {"x": ["1", "2"], "y": ""}, {"id": "42"}, "a", is_json]));
    }
    post("application/json", "{broken").await.expect(400);
}

#[test]
async fn results_become_responses() {
    needs!(Node);
    let code = r#"
const { Readable } = require("node:stream");
const results = {
  string: () => "bare",
  object: () => ({ status: "fine" }),
  nothing: () => {},
  full: () => ({ status: 201, body: "a,b", headers: { "Content-Type": "text/csv", "Set-Cookie": ["a=1", "b=2"] } }),
  stream: () => ({ status: 200, body: Readable.from(["in ", "parts"]) }),
  response: ({ response }) => response.status(202).cookie("a", "1").json([1]),
  piped: ({ request, response }) => { request.pipe(response.type("text")); },
};
module.exports = (context) => results[context.request.params.id](context);"#;
    let function = Function::new(Node, code).await;
    assert_reply(function.get("string").await, 200, "text/html", "bare");
    assert_reply(function.get("object").await, 200, "application/json", r#"{"status":"fine"}"#);
    assert_eq!(function.text("nothing").await, "");
    assert_eq!(function.text("stream").await, "in parts");
    assert_reply(function.post("piped").body("through").await, 200, "text/plain", "through");
    let reply = function.get("full").await;
    assert_eq!(cookies(&reply), ["a=1", "b=2"]);
    assert_reply(reply, 201, "text/csv", "a,b");
    let reply = function.get("response").await;
    assert_eq!(cookies(&reply), [format!("a=1; Path=/fn/{}", function.user.prefix())]);
    assert_reply(reply, 202, "application/json", "[1]");
}

#[test]
async fn a_callback_answers_later_and_a_late_throw_fails_only_its_call() {
    needs!(Node);
    let code = r#"module.exports = (context, callback) => setTimeout(() => {
        if (context.request.params.id === "throw") throw new Error("late");
        callback(201, { later: true }, { "X-Kind": "callback" });
    }, 1);"#;
    let function = Function::new(Node, code).await;
    assert!(function.get("throw").await.expect(500).text().contains("late (main.js:2)"));
    let reply = function.get("1").await;
    assert_eq!(reply.header("x-kind"), Some("callback"));
    assert_reply(reply, 201, "application/json", r#"{"later":true}"#);
}

#[test]
async fn work_left_behind_goes_on_between_calls() {
    needs!(Node);
    let code = "let done = false;\nmodule.exports = () => { setTimeout(() => (done = true), 1); return { done }; };";
    let function = Function::new(Node, code).await;
    eventually("the timer has fired", async || (function.text("1").await == r#"{"done":true}"#).then_some(())).await;
}

#[test]
async fn es_modules_need_no_package_json() {
    needs!(Node);
    let word = ("lib/word.js", "export const word = 'module';");
    for (entrypoint, file, code) in [
        (
            "main",
            "main.js",
            "\u{feff}#!/bin/node\r\nimport { word } from './lib/word.js';\r\nexport default () => word",
        ),
        ("app.run", "app.js", "const { word } = await import('./lib/word.js');\nexport const run = () => word;"),
        ("main", "main.mjs", "export default async () => 'module';"),
        ("main.main", "main.cjs", "module.exports = () => 'module';"),
    ] {
        assert_eq!(Function::from_files(Node, entrypoint, &[(file, code), word]).await.text("1").await, "module");
    }
}

#[test]
async fn the_event_style_takes_an_event_and_returns_data() {
    needs!(Node);
    let user = shared().await.user();
    user.post("/v1/functions").json(json!({"name": "events", "runtime": "nodejs20"})).await.expect(201);
    let code = "exports.handle = (event, context) => ({ status: 1, event, name: context.functionName });";
    user.post("/v1/functions/events/upload").form(form(&[], "code", zip(&[("handler.js", code)]))).await.expect(200);
    let active = async || (user.read("/v1/functions/events").await["status"] == "active").then_some(());
    eventually("the function is active", active).await;
    let answer = user.invoke("events", json!([7])).await;
    assert_has(&answer, json!({"status": 200, "response_raw": r#"{"status":1,"event":[7],"name":"events"}"#}));
}

#[test]
async fn an_error_deep_in_a_library_names_the_functions_own_line() {
    needs!(Node);
    let library = "const down = (n) => { if (n) down(n - 1); else throw new Error('deep'); }; module.exports = down;";
    let files =
        [("main.js", "\nmodule.exports = async () => { require('lib')(20); };"), ("node_modules/lib.js", library)];
    Function::from_files(Node, "main", &files).await.assert_fails(&["deep (main.js:2)"]).await;
}

#[test]
async fn load_errors_name_their_file_and_line() {
    needs!(Node);
    for (main, helper, cause) in [
        ("require('./lib/helper.js')", "\nrequire('absent')", "absent"),
        ("require('./lib/helper.js')", "\nconst = 1", "SyntaxError"),
        ("import './lib/helper.js'", "\nimport 'absent'", "absent"),
        ("import './lib/helper.js'", "export default 1\nconst = 1", "SyntaxError"),
    ] {
        let files = [("main.js", main), ("lib/helper.js", helper)];
        Function::from_files(Node, "main", &files).await.assert_fails(&[cause, "(lib/helper.js:2)"]).await;
    }
    Function::new(Node, "exports.other = () => 1").await.assert_fails(&["main.js", "it exports other"]).await;
}

#[test]
async fn a_status_beside_other_fields_is_sent_with_them_as_json() {
    needs!(Node);
    let function = Function::new(Node, "module.exports = async ({ request }) => request.body;").await;
    let answer = |result: Value| function.post("1").json(result);
    for data in [json!({"status": 200, "id": 7}), json!({"status": 404, "headers": ["a"], "rows": [1]})] {
        let reply = answer(data.clone()).await;
        assert_eq!((json!(reply.status), reply.json()), (data["status"].clone(), data));
    }
    let reply = answer(json!({"status": 201, "id": 7, "headers": {"set-cookie": "a=1"}})).await;
    assert_eq!(cookies(&reply), ["a=1"]);
    assert_eq!(reply.expect(201).json(), json!({"status": 201, "id": 7}));
    assert_reply(answer(json!({"status": 201, "body": "made", "id": 7})).await, 201, "text/html", "made");
    assert_eq!(answer(json!({"status": 201})).await.expect(201).text(), "");
}

#[test]
async fn a_misspelt_export_never_runs_the_default_one() {
    needs!(Node);
    let common = "module.exports = () => 'real';\nmodule.exports.dryRun = () => 'dry';";
    let module = "export default () => 'real';\nexport const dryRun = () => 'dry';";
    let alone = "module.exports = function run() { return 'real'; };";
    let deploy = async |code, entrypoint| Function::with(Node, code, json!({"entrypoint": entrypoint})).await;
    for (code, entrypoint) in [(common, "main.dryrun"), (module, "main.dry"), (common, "dryrun")] {
        deploy(code, entrypoint).await.assert_fails(&["it exports dryRun, a default function"]).await;
    }
    let unexported = deploy(alone, "main.dryRun").await;
    unexported.assert_fails(&["named dryRun; it exports a default function"]).await;
    unexported.user.put_code("subject", common).await.expect(200);
    assert_eq!(unexported.text("1").await, "dry");
    unexported.user.post("/v1/functions/subject/versions/1/activate").await.expect(200);
    unexported.assert_fails(&["named dryRun"]).await;
    for (code, entrypoint, output) in [
        (common, "main.dryRun", "dry"),
        (module, "main", "real"),
        (common, "main.js", "real"),
        (alone, "handler.handle", "real"),
        (alone, "main.run", "real"),
        (alone, "anything", "real"),
    ] {
        assert_eq!(deploy(code, entrypoint).await.text("1").await, output, "{entrypoint}");
    }
}
