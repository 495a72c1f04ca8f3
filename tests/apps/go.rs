//! Go's worker, with `application.go`.

use futures_util::future::join_all;

use crate::support::*;

async fn deploy(mut fields: Value) -> Client {
    needs!(Go);
    let user = shared().await.user();
    (fields["entrypoint"], fields["handler_style"]) = ("App".into(), "app".into());
    user.create_with("app", Go, include_str!("application.go"), fields).await;
    user
}

async fn until_noted(user: &Client, note: &str) {
    let path = format!("app/note?{note}");
    eventually(note, async || (user.call(&path).await.text() == "true").then_some(())).await;
}

/// The call's entry in history, once `is_final` takes it.
async fn entry(user: &Client, id: &str, is_final: impl Fn(&Value) -> bool) -> Value {
    let path = format!("/v1/functions/app/invocations/{id}");
    eventually("history has it", async || Some(user.get(&path).await.json()).filter(&is_final)).await
}

#[test]
async fn an_application_gets_the_request_below_its_route() {
    let user = deploy(json!({})).await;
    let host = shared().await.url().replace("http://", "");
    let reply = user.delete(&user.fn_path("app/a%2Fb?x=%26")).await;
    assert_eq!(reply.expect(200).text(), format!("DELETE /a%2Fb?x=%26 127.0.0.1:0 {host} []"));

    let redirect = user.call("app/tree").await;
    assert_eq!(redirect.header("location"), Some(&*user.fn_path("app/tree/")), "{redirect:?}");
    assert_eq!(user.post(&user.fn_path("app/size")).body(vec![0; 8 << 20]).await.expect(200).text(), "8388608");
    // None of the worker's own variables, sockets or ignored signals. Those from 32 up are the C library's own, and
    // `nohup` ignores the first for all that it starts.
    let inherited = user.call("app/child").await.expect(200).text();
    let (socket, signals) = inherited.trim_end().split_once('\n').expect(&inherited);
    assert!(socket.starts_with("CONSOLE_SOCKET="), "{inherited}");
    let ignored = signals.strip_prefix("SigIgn:\t").and_then(|mask| u64::from_str_radix(mask, 16).ok());
    assert_eq!(ignored.map(|mask| mask & 0x7fff_fffe), Some(0), "{inherited}");
}

#[test]
async fn calls_share_a_process_and_a_panic_fails_only_its_own() {
    let user = deploy(json!({})).await;
    let mut waiting = user.call("app/words").stream().await;
    waiting.until("first").await;

    let replies = join_all((0..20).map(|_| user.call("app/crowd").into_future())).await;
    assert_eq!(replies.into_iter().map(|reply| reply.expect(200).text().parse::<u32>().unwrap()).max(), Some(20));
    user.call("app/fail").await.expect_error(500, "panic: before the answer (main.go:");

    user.call("app/open").await.expect(200);
    assert_eq!(waiting.rest().await, Ok(b"second".into()));
}

#[test]
async fn a_panic_cuts_a_stream_and_is_kept_after_an_answer() {
    let user = deploy(json!({})).await;
    let mut stream = user.call("app/words?fail").stream().await;
    stream.until("first").await;
    user.call("app/open").await.expect(200);
    assert!(stream.rest().await.is_err());

    let reply = user.call("app/after").await.expect(200);
    assert_eq!(reply.text(), "answered");
    user.call("app/open").await.expect(200);
    let id = reply.header("x-request-id").unwrap();
    entry(&user, id, |entry| entry.to_string().contains("panic: after the answer")).await;
}

#[test]
async fn the_context_ends_when_the_caller_leaves() {
    let user = deploy(json!({"timeout": 300})).await;
    user.call("app/endless").stream().await.until("first").await;
    until_noted(&user, "left").await;
}

#[test]
async fn a_handler_that_stops_at_the_timeout_has_not_answered() {
    let user = deploy(json!({"timeout": 2})).await;
    user.until_warm("app/note").await;
    user.call("app/stall").await.expect_error(502, "timed out");
    until_noted(&user, "stalled").await;
}

#[test]
async fn a_websocket_outlives_its_handler() {
    let user = deploy(json!({})).await;
    let mut socket = user.websocket(&user.fn_path("app/socket")).await.unwrap();
    for text in ["one", "two"] {
        socket.send(text).await;
        assert_eq!(socket.receive().await, Some(text.to_uppercase()));
    }
    drop(socket);
    until_noted(&user, "closed").await;
}

#[test]
async fn a_request_that_net_http_refuses_ends_its_call() {
    let user = deploy(json!({"concurrency": 1, "timeout": 300})).await;
    for _ in 0..8 {
        user.call("app/%zz").await.expect(400);
    }
    // Fission may still count a call as the next arrives, and has a builder and a spare pod.
    assert!(number(&user.read("quota").await["pods"]["used"]) <= if on_fission() { 4 } else { 1 });
}

#[test]
async fn a_panic_in_a_goroutine_ends_the_process() {
    let user = deploy(json!({})).await;
    let reply = user.call("app/crash").await.expect_error(500, "signal 6");
    assert!(user.log_of("app", &reply).await.contains("panic: in a goroutine"));
    user.call("app/").await.expect(200);
}

#[test]
async fn a_handler_streams_and_imported_packages_see_its_variables() {
    needs!(Go);
    const CODE: &str = r#"package main
import ("fmt"; "net/http"; "function/settings")
func Handler(w http.ResponseWriter, r *http.Request) {
    _, _, err := http.NewResponseController(w).Hijack()
    fmt.Fprintln(w, settings.Key, r.PathValue("id"), err)
    w.(http.Flusher).Flush()
    <-r.Context().Done()
}"#;
    let user = shared().await.user();
    let settings = "package settings\nimport \"os\"\nvar Key = os.Getenv(\"KEY\")";
    let archive = zip(&[("main.go", CODE), ("settings/settings.go", settings)]);
    user.upload("plain", Go, &archive, &[("route", "/items/{id}")]).await.expect(201);
    user.patch("functions/plain").json(json!({"env_vars": {"KEY": "early"}})).await.expect(200);
    let line = user.call("items/a;b%20c+d").stream().await.until("\n").await;
    assert!(line.starts_with("early a;b c+d ") && line.contains("handler_style"), "{line}");
}

#[test]
async fn what_cannot_load_says_why() {
    needs!(Go);
    let user = shared().await.user();
    for (name, code, cause) in [
        ("event", "func Handler(map[string]any) (any, error) { return nil, nil }", "set handler_style to event"),
        ("unset", "import \"net/http\"\nvar Handler *http.ServeMux", "Handler is nil"),
        ("empty", "import \"net/http\"\nvar Handler = http.NewServeMux()", "Handler has no routes"),
        ("init", "var Handler int\nfunc init() { panic(\"no database\") }", "main.go:3"),
    ] {
        user.create_with(name, Go, &format!("package main\n{code}"), json!({"handler_style": "app"})).await;
        let answer = user.invoke(name, json!({})).await;
        assert!(answer["status"] == 500 && answer.to_string().contains(cause), "{answer:#}");
    }
}
