//! The `lambda` and `yandex` styles.

use crate::support::*;
use crate::v1::{finished, start_job};

/// Answers with its event and its context, or with the result in the header `x-result`.
fn echo(language: Language, style: &str) -> String {
    let (id, header) = if style == "lambda" { ("aws_request_id", "x-result") } else { ("request_id", "X-Result") };
    let node_id = if style == "lambda" { "awsRequestId" } else { "requestId" };
    match language {
        Python => format!(
            "import json
def handler(event, context):
    result = isinstance(event, dict) and event.get('headers', {{}}).get('{header}')
    own = [context.{id}, context.function_name, context.memory_limit_in_mb, context.get_remaining_time_in_millis() > 0]
    return json.loads(result) if result else {{'event': event, 'context': own}}"
        ),
        _ => format!(
            "exports.handler = async (event, context) => event.headers?.['{header}'] ? JSON.parse(event.headers['{header}']) : {{
                event, context: [context.{node_id}, context.functionName, context.memoryLimitInMB, context.getRemainingTimeInMillis() > 0],
                payload: context.getPayload?.() }};"
        ),
    }
}

async fn echoing(style: &str) -> Vec<Client> {
    let mut users = Vec::new();
    for language in [Python, Node].into_iter().filter(|language| offered(*language)) {
        let user = shared().await.user();
        let fields =
            json!({"entrypoint": "main.handler", "handler_style": style, "route": "/f/*", "methods": ["GET", "POST"]});
        user.create_with("f", language, &echo(language, style), fields).await;
        users.push(user);
    }
    users
}

fn post(user: &Client, kind: &str, body: &'static [u8]) -> Request {
    user.post(&user.fn_path("f/a%20b?n=1&n=2&q=%D1%8F")).header("content-type", kind).body(body)
}

/// What a schedule, `invoke` and a job pass as the event.
async fn other_events(user: &Client) -> Value {
    let event = |answer: &Value| {
        serde_json::from_str::<Value>(answer["response_raw"].as_str().unwrap()).unwrap()["event"].take()
    };
    assert_eq!(event(&user.invoke("f", json!({"n": 1})).await), json!({"n": 1}));
    start_job(user, json!({"name": "job", "function": "f", "event": [2]})).await;
    assert_eq!(finished(user, "job").await["result"]["event"], json!([2]));
    user.post("timetriggers").json(json!({"name": "nightly", "function": "f", "cron": "@yearly"})).await.expect(201);
    event(&user.post("timetriggers/nightly/run").await.expect(200).json())
}

#[test]
async fn a_lambda_handler_gets_the_event_of_a_function_url() {
    for user in echoing("lambda").await {
        let request = post(&user, "application/json", b"{\"a\": 1}").header("X-Two", "1").header("x-two", "2");
        let reply = request.header("user-agent", "test").header("cookie", "a=1; b=2").await.expect(200);
        let (id, answer) = (reply.header("x-request-id").unwrap(), reply.json());
        assert_eq!(
            (reply.header("content-type").unwrap().split(';').next(), &answer["context"]),
            (Some("application/json"), &json!([id, "f", "256", true]))
        );
        let http = json!({"method": "POST", "path": "/a b", "protocol": "HTTP/1.1", "userAgent": "test"});
        assert_has(
            &answer["event"],
            json!({"version": "2.0", "routeKey": "$default", "rawPath": "/a%20b", "rawQueryString": "n=1&n=2&q=%D1%8F",
                "queryStringParameters": {"n": "1,2", "q": "я"}, "headers": {"x-two": "1,2"}, "body": "{\"a\": 1}",
                "isBase64Encoded": false, "requestContext": {"http": http, "requestId": id, "stage": "$default"}}),
        );
        let context = &answer["event"]["requestContext"];
        assert_eq!(context["http"]["sourceIp"], answer["event"]["headers"]["x-forwarded-for"]);
        assert!((number(&context["timeEpoch"]) as i64 - chrono::Utc::now().timestamp_millis()).abs() < 600_000);

        let binary = post(&user, "text/plain", b"\xff\0").await.json();
        assert_has(&binary["event"], json!({"body": "/wA=", "isBase64Encoded": true}));
        let bare = user.call("f/").await.json();
        assert!(
            ["body", "cookies", "queryStringParameters"].iter().all(|field| bare["event"].get(field).is_none()),
            "{bare}"
        );
        let scheduled = json!({"source": "aws.events", "detail-type": "Scheduled Event", "detail": {}});
        assert_has(&other_events(&user).await, scheduled);
    }
}

#[test]
async fn a_yandex_handler_gets_the_event_of_cloud_functions() {
    for user in echoing("yandex").await {
        let reply =
            post(&user, "application/json", b"{\"a\": 1}").header("x-two", "1").header("x-two", "2").await.expect(200);
        let (id, answer) = (reply.header("x-request-id").unwrap(), reply.json());
        assert_eq!(answer["context"], json!([id, "f", "256", true]));
        assert_has(
            &answer["event"],
            json!({"httpMethod": "POST", "path": "/a%20b", "headers": {"X-Two": "2"}, "multiValueHeaders": {"X-Two": ["1", "2"]},
                "queryStringParameters": {"n": "2"}, "multiValueQueryStringParameters": {"n": ["1", "2"], "q": ["я"]},
                "body": "{\"a\": 1}", "isBase64Encoded": false, "requestContext": {"httpMethod": "POST", "requestId": id}}),
        );
        let form = post(&user, "application/x-www-form-urlencoded", b"a=1").await.json();
        assert_has(&form["event"], json!({"body": "YT0x", "isBase64Encoded": true}));
        if answer.get("payload").is_some() {
            assert_eq!([&answer["payload"], &form["payload"]], [&json!({"a": 1}), &json!({"a": "1"})]);
        }
        let raw = user.post(&user.fn_path("f/?integration=raw"));
        let unread = json!({"statusCode": 403, "body": "no"});
        let event = json!({"headers": {"X-Result": unread.to_string()}});
        assert_eq!(raw.json(event).await.expect(200).json(), unread);
        let message = &other_events(&user).await["messages"][0];
        assert_has(
            message,
            json!({"details": {"trigger_id": "nightly"}, "event_metadata": {"event_type": "yandex.cloud.events.serverless.triggers.TimerMessage"}}),
        );
    }
}

#[test]
async fn a_result_is_read_as_its_cloud_reads_it() {
    let lists = json!({"body": "a", "headers": {"x-a": "1"}, "multiValueHeaders": {"X-A": ["2"]}});
    for (style, cases) in [
        (
            "lambda",
            vec![
                (json!({"statusCode": 201, "body": "a", "other": 1}), 201, "application/json", "a"),
                (
                    json!({"statusCode": 200, "body": "YQ==", "isBase64Encoded": true, "headers": {"Content-Type": "image/png"}}),
                    200,
                    "image/png",
                    "a",
                ),
                (json!({"body": "a"}), 200, "application/json", r#"{"body":"a"}"#),
                (json!("a"), 200, "application/json", r#""a""#),
                (json!(null), 200, "application/json", "null"),
                (json!({"statusCode": "soon"}), 500, "application/json", ""),
            ],
        ),
        (
            "yandex",
            vec![
                (json!({"statusCode": 404, "body": "a"}), 404, "text/plain", "a"),
                (lists.clone(), 200, "text/plain", "a"),
            ],
        ),
    ] {
        for user in echoing(style).await {
            for (result, status, kind, body) in &cases {
                let reply = user.call("f/").header("x-result", &result.to_string()).await.expect(*status);
                assert!(reply.header("content-type").unwrap().starts_with(kind), "{result}");
                assert!(*status == 500 || reply.text().replace(' ', "") == *body, "{result}: {}", reply.text());
                assert!(*result != lists || reply.headers.get_all("x-a").iter().eq(["2"]));
            }
            let head = user
                .request("HEAD", &user.fn_path("f/"))
                .header("x-result", r#"{"statusCode": 200, "body": "abc"}"#)
                .await;
            assert_eq!((head.header("content-length"), &*head.bytes), (Some("3"), &[][..]));
        }
    }
}

#[test]
async fn a_node_handler_may_answer_through_its_callback_or_its_context() {
    needs!(Node);
    let code = "exports.callback = (event, context, callback) => setTimeout(() => callback(event.fail && new Error('no'), 'called'), 5);
        exports.context = function (event, context) { setTimeout(() => context.succeed(process.env.AWS_LAMBDA_FUNCTION_NAME), 5); };
        exports.wrapped = (...args) => { exports.callback(...args); };
        exports.nothing = (event) => {};";
    let user = shared().await.user();
    for (name, answer) in
        [("callback", r#""called""#), ("context", r#""context""#), ("wrapped", r#""called""#), ("nothing", "null")]
    {
        user.create_with(name, Node, code, json!({"entrypoint": format!("index.{name}"), "handler_style": "lambda"}))
            .await;
        assert_eq!(user.output(name).await, answer);
    }
    assert_eq!(user.invoke("callback", json!({"fail": true})).await["error"], "Error: no (index.js:1)");
}

#[test]
async fn the_styles_are_for_python_and_node_alone() {
    needs!(Php);
    let user = shared().await.user();
    let create = json!({"name": "a", "runtime": "php", "handler_style": "lambda"});
    user.post("/v1/functions").json(create).await.expect_error(400, "lambda is for python and nodejs, not php");
    user.create("b", Php, &says_in(Php, "b")).await;
    user.patch("functions/b").json(json!({"handler_style": "yandex"})).await.expect_error(400, "not php");
}
