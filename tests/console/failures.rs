//! A function that fails takes down that call and nothing else, and its owner learns why.

use crate::support::*;

/// Does what its event says, and otherwise answers `fine`.
const FAILS_ON_REQUEST: &str = r#"
import os
def main(event):
    do = event.get("do")
    if do == "throw": raise ValueError("the secret cause")
    if do == "exit": os._exit(3)
    if do == "allocate": return str(len(b"x" * (300 << 20)))
    if do == "flood": return b"x" * ((32 << 20) + 1)
    while do == "spin": pass
    return "fine"
"#;

async fn user_with_failing_function(mut fields: Value) -> Client {
    let user = shared().await.user();
    fields["methods"] = json!(["POST"]);
    user.create_with("trouble", Python, FAILS_ON_REQUEST, fields).await;
    user
}

/// The `cause` of the call that ended last.
async fn last_cause(user: &Client) -> Value {
    user.read("/v1/functions/trouble/invocations").await[0]["cause"].clone()
}

#[track_caller]
fn assert_failed(answer: &Value, causes: &[&str]) {
    assert_eq!(answer["status"], 500, "{answer:#}");
    for cause in causes {
        assert!(answer.to_string().to_lowercase().contains(cause), "{cause:?} is not in {answer:#}");
    }
}

#[test]
async fn a_throw_is_a_500_that_names_its_cause_file_and_line() {
    let user = user_with_failing_function(json!({})).await;
    assert_failed(&user.invoke("trouble", json!({"do": "throw"})).await, &["the secret cause", "main.py", "line 5"]);
    user.post(&user.fn_path("trouble")).json(json!({"do": "throw"})).await.expect_error(500, "");
    assert_eq!(last_cause(&user).await, Value::Null);
    assert_eq!(user.output("trouble").await, "fine");
}

#[test]
async fn code_that_cannot_load_says_why_to_its_owner_alone() {
    let (user, nobody) = (shared().await.user(), shared().await.anonymous());
    for (name, code, cause) in
        [("import", "\nimport no_such_module\n", "no_such_module"), ("syntax", "\ndef main(:\n", "syntaxerror")]
    {
        user.create_with(name, Python, code, json!({"public": true})).await;
        assert_failed(&user.invoke(name, json!({})).await, &[cause, "main.py", "line 2"]);
        let public = nobody.get(&user.fn_path(name)).await.expect_error(500, "").text().to_lowercase();
        assert!(!public.contains(cause) && !public.contains("main.py"), "{public}");
    }
    user.put_code("syntax", &says("mended")).await.expect(200);
    assert_eq!(user.output("syntax").await, "mended");
}

#[test]
async fn an_endless_loop_is_502_and_the_next_call_works() {
    let user = user_with_failing_function(json!({"timeout": 1})).await;
    for path in ["functions/trouble/invoke", &user.fn_path("trouble")] {
        let reply = user.post(path).json(json!({"do": "spin"})).await.expect_error(502, "time");
        assert_eq!(reply.json()["code"], "function_timeout");
    }
    assert_eq!(last_cause(&user).await, "timeout");
    // A loaded machine may need more than a second for an honest call.
    user.put("functions/trouble/timeout").json(json!({"timeout": 60})).await.expect(200);
    assert_eq!(user.output("trouble").await, "fine");
}

#[test]
async fn an_exit_fails_that_call_alone() {
    let user = user_with_failing_function(json!({})).await;
    assert_failed(&user.invoke("trouble", json!({"do": "exit"})).await, &["exit"]);
    assert_eq!(last_cause(&user).await, "process_ended");
    assert_eq!(user.output("trouble").await, "fine");
}

#[test]
async fn the_memory_limit_is_the_one_that_was_asked_for() {
    let user = user_with_failing_function(json!({"memory_mb": 128})).await;
    assert_failed(&user.invoke("trouble", json!({"do": "allocate"})).await, &["memory"]);
    assert_eq!(user.output("trouble").await, "fine");
    user.patch("functions/trouble").json(json!({"memory_mb": 512})).await.expect(200);
    assert_eq!(user.invoke("trouble", json!({"do": "allocate"})).await["response_raw"], (300 << 20).to_string());
}

#[test]
async fn an_answer_over_the_limit_fails_that_call_alone() {
    let user = user_with_failing_function(json!({})).await;
    assert_failed(&user.invoke("trouble", json!({"do": "flood"})).await, &["limit"]);
    assert_eq!(user.output("trouble").await, "fine");
}
