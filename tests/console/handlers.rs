//! The small functions that these tests deploy.

use crate::support::*;

/// Answers with all that it was told.
pub const ECHO_REQUEST: &str = r#"
def main(event, context):
    request = context.request
    return {"event": event, "method": request.method, "path": request.path, "params": dict(request.params),
            "headers": {name.lower(): value for name, value in request.headers.items()},
            "function_name": context.function_name, "request_id": context.request_id}
"#;

/// Answers with the request's bytes.
pub const ECHO: &str = "def main(event, context): return context.request.body";

/// The body of a create, with `fields` in place of a good Python function's own.
pub fn function(fields: Value) -> Value {
    merged(json!({"name": "hello", "language": "python", "code": says("hello")}), fields)
}

/// The body of a time trigger that will not fire during a test, with `fields` in place of its own.
pub fn trigger(fields: Value) -> Value {
    merged(json!({"name": "nightly", "functionName": "hello", "cron": "17 3 29 2 *"}), fields)
}

pub fn merged(mut base: Value, fields: Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    base
}

/// A new tenant with one function, `hello`, that says so.
pub async fn user_with_hello() -> Client {
    let user = shared().await.user();
    user.create("hello", Python, &says("hello")).await;
    user
}
