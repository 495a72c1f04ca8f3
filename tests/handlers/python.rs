use super::*;

#[test]
async fn the_event_and_the_context_describe_the_call() {
    let code = r#"
def main(event, context):
    request = context.request
    return [event, request.query["x"], request.query.getlist("x"), request.query["y"], request.params,
            request.headers.get("X-KIND"), context.function_name, 0 < context.get_remaining_time_in_millis() <= 60000]
"#;
    let function = Function::new(Python, code).await;
    let events = [("\u{feff}{\"a\": 1}", json!({"a": 1})), ("", json!({})), ("not JSON", json!("not JSON"))];
    for (body, event) in events {
        let seen = function.post("42?x=1&x=2&y=").header("x-kind", "test").body(body).await.expect(200).json();
        assert_eq!(seen, json!([event, "1", ["1", "2"], "", {"id": "42"}, "test", "subject", true]));
    }
}

#[test]
async fn a_handler_is_given_what_it_asks_for() {
    let decorated = "import functools\n\
                     def logged(f): return functools.wraps(f)(lambda *given: f(*given))\n\
                     @logged\ndef main(event, context): return event";
    for (code, expected) in [
        ("def main(): return 'nothing'", "nothing"),
        ("def main(word='its own default'): return word", "its own default"),
        ("def main(event): return event", "sent"),
        ("def main(event=None, context=None): return event + ' to ' + context.function_name", "sent to subject"),
        ("import asyncio\nasync def main(event):\n    return await asyncio.sleep(0.001, event)", "sent"),
        (decorated, "sent"),
    ] {
        let reply = Function::new(Python, code).await.post("1").body("sent").await;
        assert_reply(reply, 200, "text/html", expected);
    }
}

#[test]
async fn results_become_responses() {
    let code = r#"
import decimal
def main(event, context):
    return {
        "bytes": b"raw", "list": [1, "two"], "none": None, "status": ({"a": 1}, 404), "bad": ("x", 42),
        "headers": ("a,b", 201, [("Content-Type", "text/csv"), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]),
        "decimal": {"price": decimal.Decimal("1.50")}, "generator": (part for part in ["in ", "parts"]),
    }[context.request.params["id"]]
"#;
    let function = Function::new(Python, code).await;
    assert_reply(function.get("bytes").await, 200, "application/octet-stream", "raw");
    assert_reply(function.get("list").await, 200, "application/json", r#"[1,"two"]"#);
    assert_eq!(function.text("none").await, "");
    assert_reply(function.get("status").await, 404, "application/json", r#"{"a":1}"#);
    assert_reply(function.get("decimal").await, 200, "application/json", r#"{"price":"1.50"}"#);
    assert_reply(function.get("generator").await, 200, "text/html", "in parts");
    assert!(function.get("bad").await.expect(500).text().contains("status 42"));
    let reply = function.get("headers").await;
    assert_eq!(cookies(&reply), ["a=1", "b=2"]);
    assert_reply(reply, 201, "text/csv", "a,b");
}

#[test]
async fn flask_works_as_in_fissions_image() {
    let code = r#"
from flask import abort, current_app, g, make_response, render_template, request
current_app.config["LOADED"] = "yes"
def main():
    assert "seen" not in g
    g.seen = True
    current_app.logger.info("through the logger")
    kind = request.headers["X-Fission-Params-Id"]
    if kind == "abort": abort(403)
    if kind == "json": return {"json": request.get_json(), "x": request.args.getlist("x")}
    return make_response(render_template("page.html", name=request.form["name"]), 202)
"#;
    let files = [("main.py", code), ("templates/page.html", "{{ name }} {{ config.LOADED }}")];
    let function = Function::from_files(Python, "main.main", &files).await;
    let reply = function.post("json?x=1&x=2").json(json!([7])).await.expect(200);
    assert_eq!(reply.json(), json!({"json": [7], "x": ["1", "2"]}));
    assert!(function.log_of(&reply).await.contains("through the logger"));
    let form = function.post("page").header("content-type", "application/x-www-form-urlencoded").body("name=%3Cb");
    assert_reply(form.await, 202, "text/html", "&lt;b yes");
    function.get("abort").await.expect(403);
}

#[test]
async fn flask_may_be_imported_inside_the_handler() {
    for keyword in ["def", "async def"] {
        let code = format!("{keyword} main():\n    from flask import request\n    return request.args['n']");
        let function = Function::new(Python, &code).await;
        assert_eq!([function.text("1?n=first").await, function.text("1?n=second").await], ["first", "second"]);
    }
}

#[test]
async fn provided_libraries_load_only_when_imported() {
    needs!(LocalEngine);
    let code = "import sys\ndef main():\n    before = 'flask' in sys.modules or 'requests' in sys.modules\n    \
                import requests\n    return [before, requests.codes.ok]";
    assert_eq!(Function::new(Python, code).await.text("1").await, "[false,200]");
}

#[test]
async fn the_users_modules_win_and_the_standard_ones_still_work() {
    let code = "import flask, json, random, requests, sibling\nfrom email import word\n\
                def main(): return flask.jsonify(json.word, random.word, requests.word, sibling.word, word)";
    let files = [
        ("code/main.py", code),
        ("code/sibling.py", "word = 'd'"),
        ("json.py", "word = 'a'"),
        ("random.py", "import random\nword = random.choice('b')"),
        ("requests/__init__.py", "import json\nword = json.loads('\"c\"')"),
        ("requests-9.dist-info/RECORD", "requests/__init__.py,,\n"),
        ("email/__init__.py", "from .words import word"),
        ("email/words.py", "word = 'e'"),
    ];
    let function = Function::from_files(Python, "code.main.main", &files).await;
    assert_eq!(function.get("1").await.expect(200).json(), json!(["a", "b", "c", "d", "e"]));
}

#[test]
async fn load_errors_name_their_file_and_line() {
    for (helper, cause) in [("\nimport absent", "No module named 'absent'"), ("\ndef broken(:", "SyntaxError")] {
        let files = [("main.py", "import lib.helper\ndef main(): pass"), ("lib/helper.py", helper)];
        Function::from_files(Python, "main.main", &files).await.assert_fails(&[cause, "(lib/helper.py:2)"]).await;
    }
    Function::new(Python, "def other(): pass").await.assert_fails(&["main.py", "function named main"]).await;
}

#[test]
async fn no_module_of_ours_hides_one_of_the_functions() {
    let modules = ["_function", "function", "worker", "adapter", "answers"];
    let main = format!("import {}\ndef main(): return {}.WORD", modules.join(", "), modules.join(".WORD + "));
    let names = modules.map(|module| format!("{module}.py"));
    let mut files: Vec<_> = names.iter().map(|name| (name.as_str(), "WORD = 'a'")).collect();
    files.push(("main.py", &main));
    assert_eq!(Function::from_files(Python, "main.main", &files).await.text("1").await, "aaaaa");
}
