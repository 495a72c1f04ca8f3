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

#[test]
async fn a_logger_prints_with_no_setup_and_basic_config_still_works() {
    let code = r#"
import logging
log = logging.getLogger(__name__)
log.setLevel(logging.INFO)
def main(event, context):
    if context.request.params["id"] == "configured": logging.basicConfig(format="own %(message)s")
    log.debug("hidden")
    log.info("stored")
"#;
    let function = Function::new(Python, code).await;
    for (id, log) in [("plain", "stored\n"), ("configured", "own stored\n")] {
        assert_eq!(function.log_of(&function.get(id).await.expect(200)).await, log);
    }
}

#[test]
async fn nan_is_never_sent_as_json() {
    for result in [
        "{'mean': float('nan')}",
        "[decimal.Decimal(1), float('inf')], 201",
        "{'statusCode': 200, 'body': [float('nan')]}",
    ] {
        let code = format!("import decimal\ndef main(): return {result}");
        Function::new(Python, &code).await.assert_fails(&["NaN or an infinity"]).await;
    }
}

#[test]
async fn a_body_is_read_in_its_charset_or_refused() {
    let function = Function::new(Python, "def main(event): return event['word']").await;
    let send = |charset: &str| {
        let request = function.post("1").header("content-type", &format!("application/json; charset={charset}"));
        request.body(&b"{\"word\": \"\xe4\xe0\"}"[..])
    };
    assert_eq!(send("Windows-1251").await.expect(200).text(), "да");
    assert!(send("klingon").await.expect(415).text().contains("klingon"));
    assert!(send("ascii").await.expect(400).text().contains("not valid ascii"));
}

#[test]
async fn flasks_request_has_the_address_that_was_called_and_the_callers() {
    let code = "from flask import request\ndef main(): return [request.url, request.path, request.remote_addr]";
    let function = Function::new(Python, code).await;
    let seen = function.get("7?page=2").await.expect(200).json();
    let called = format!("/fn/{}/items/7?page=2", function.user.prefix());
    assert!(seen[0].as_str().unwrap().ends_with(&called), "{seen}");
    assert_eq!([&seen[1], &seen[2]], ["/", "127.0.0.1"]);
}

#[test]
async fn multiprocessing_works_with_every_start_method() {
    let code = r#"
import multiprocessing
def double(n): return 2 * n
def main(event, context):
    with multiprocessing.get_context(context.request.params["id"]).Pool(1) as pool:
        return pool.map(double, [1, 2])
"#;
    // The second has a standard module's name, and so is imported under another.
    for (entrypoint, file) in [("main.main", "main.py"), ("code.main.main", "code/main.py")] {
        let function = Function::from_files(Python, entrypoint, &[(file, code)]).await;
        for method in ["fork", "spawn", "forkserver"] {
            assert_eq!(function.text(method).await, "[2,4]", "{method} in {file}");
        }
    }
}

#[test]
async fn pythonpath_is_in_force() {
    let files = [("main.py", "import word\ndef main(): return word.WORD"), ("lib/word.py", "WORD = 'found'")];
    let function = Function::from_files(Python, "main.main", &files).await;
    function.user.patch("functions/subject").json(json!({"env_vars": {"PYTHONPATH": "lib"}})).await.expect(200);
    assert_eq!(function.text("1").await, "found");
}

#[test]
async fn async_generators_and_later_work_run_on_both_engines() {
    let code = r#"
done = []
async def parts():
    yield "in "
    yield b"parts"
async def note(): done.append("awaited")
def main(event, context):
    if context.request.params["id"] == "done": return done
    context.wait_until(note())
    context.wait_until(lambda: done.append("called"))
    return parts(), {"Content-Type": "text/plain"}
"#;
    let function = Function::new(Python, code).await;
    eventually("the work is done", async || {
        assert_reply(function.get("stream").await, 200, "text/plain", "in parts");
        function.text("done").await.starts_with(r#"["awaited","called""#).then_some(())
    })
    .await;
}

/// From Python 3.13, a server looks the name up as it starts, and fails on any other error.
#[test]
async fn the_name_of_the_workers_socket_is_absent_however_many_files_are_open() {
    let user = shared().await.user();
    let code = "import os, socket
files = [open('/dev/null') for _ in range(200)]
def main():
    try: os.stat(socket.socket(fileno=os.dup(3)).getsockname())
    except OSError as error: return type(error).__name__";
    user.create("f", Python, code).await;
    assert_eq!(user.output("f").await, "FileNotFoundError");
}
