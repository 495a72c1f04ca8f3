use super::*;

/// Has names of its own that the worker also uses, and a `main`.
const FORMS: &str = r#"package main

import ("context"; "errors"; "fmt"; "net/http")

var json, log, bytes, shimCall = "own", 1, 2, 3
var delete, close, copy, new, clear, min, max int
var Mux http.Handler

func init() {
    mux := http.NewServeMux()
    mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
        w.Header().Add("Set-Cookie", "a=1")
        w.Header().Add("Set-Cookie", "b=2")
        w.WriteHeader(201)
        fmt.Fprint(w, "<html>", json)
    })
    Mux = mux
}

func main() { panic("must not run") }

func WithContext(ctx context.Context, w http.ResponseWriter, r *http.Request) {
    _, hasDeadline := ctx.Deadline()
    fmt.Fprint(w, hasDeadline)
}

func Event(event map[string]any) (any, error) {
    if event["fail"] != nil { return nil, errors.New("it was asked to") }
    return map[string]any{"got": event}, nil
}

func Wrong(int) {}
"#;

async fn deploy(entrypoint: &str) -> Function {
    Function::with(Go, FORMS, json!({"entrypoint": entrypoint})).await
}

#[test]
async fn a_handler_may_be_a_variable_set_by_init() {
    needs!(Go);
    let reply = deploy("Mux").await.get("1").await;
    assert_eq!(cookies(&reply), ["a=1", "b=2"]);
    assert_reply(reply, 201, "text/html", "<html>own");
}

#[test]
async fn a_handler_may_take_a_context() {
    needs!(Go);
    assert_eq!(deploy("WithContext").await.text("1").await, "true");
}

#[test]
async fn a_handler_may_take_an_event() {
    needs!(Go);
    let function = deploy("Event").await;
    assert_reply(function.post("1").body(r#"{"a":1}"#).await, 200, "application/json", r#"{"got":{"a":1}}"#);
    assert_eq!(function.text("1").await, r#"{"got":{}}"#);
    function.post("1").body("[1]").await.expect(400);
    let windows_1251 = function.post("1").body(&b"{\"a\": \"\xe4\xe0\"}"[..]).await.expect(400);
    assert!(windows_1251.text().contains("not UTF-8"), "{windows_1251:?}");
    assert!(function.post("1").json(json!({"fail": true})).await.expect(500).text().contains("it was asked to"));
}

#[test]
async fn a_missing_or_mistyped_handler_is_explained() {
    needs!(Go);
    let function = deploy("Wrong").await;
    function.assert_fails(&["Wrong is a func(int)", "func(http.ResponseWriter, *http.Request)"]).await;
    let missing = json!({"name": "missing", "language": "go", "code": FORMS, "entrypoint": "Absent"});
    let refusal = function.user.post("functions").json(missing).await.expect(400);
    assert!(refusal.text().contains("undefined: Absent"), "{refusal:?}");
}

#[test]
async fn the_clients_usual_entrypoint_finds_the_exported_function() {
    needs!(Go);
    let user = shared().await.user();
    let model = json!({"name": "model", "runtime": "go1.23", "entrypoint": "handler.handle"});
    user.post("/v1/functions").json(model).await.expect(201);
    let code = "package main\nfunc Handle(map[string]any) (any, error) { return \"built\", nil }";
    let archive = zip(&[("a.go", "package main"), ("handler.go", code)]);
    user.post("/v1/functions/model/upload").form(form(&[], "code", archive)).await.expect(200);
    let built = async || Some(user.read("/v1/functions/model").await).filter(|model| model["status"] != "building");
    assert_has(&eventually("the build has ended", built).await, json!({"status": "active"}));
    assert_eq!(user.output("model").await, "built");
}
