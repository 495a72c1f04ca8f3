//! A result in the shape of Lambda's response is that response, in every language and style.

use super::*;

/// Returns the request's JSON as its result.
fn echo(language: Language) -> &'static str {
    match language {
        Python => "def main(event): return event",
        Node => "module.exports = async ({ request }) => request.body;",
        Go => "package main\nfunc Handler(event map[string]any) (any, error) { return event, nil }",
        Php => "<?php function handler($context) { return $context['request']->getParsedBody(); }",
        Ruby => "def handler(context) = JSON.parse(context.request.body.read)",
    }
}

async fn assert_reads_lambda_results(function: &Function) {
    let answer = |result: Value| function.post("1").json(result);
    assert_reply(answer(json!({"statusCode": 403, "body": "no"})).await, 403, "text/plain", "no");
    assert_reply(answer(json!({"statusCode": "404", "body": {"a": 1}})).await, 404, "application/json", r#"{"a":1}"#);
    assert_eq!(answer(json!({"statusCode": 202, "headers": null, "body": null})).await.expect(202).text(), "");

    let reply = answer(json!({
        "statusCode": 201,
        "statusDescription": "201 Created",
        "headers": {"Content-Type": "text/csv", "X-Flag": true, "X-Count": 2, "Set-Cookie": "a=1"},
        "multiValueHeaders": {"set-cookie": ["a=1", "b=2"]},
        "cookies": ["c=3"],
        "body": "да,нет",
        "isBase64Encoded": false,
    }))
    .await;
    assert_eq!(cookies(&reply), ["a=1", "b=2", "c=3"]);
    assert_eq!([reply.header("x-flag"), reply.header("x-count")], [Some("true"), Some("2")]);
    assert_reply(reply, 201, "text/csv", "да,нет");

    let reply = answer(json!({"statusCode": 200, "body": "AP+A", "isBase64Encoded": true})).await.expect(200);
    assert_eq!(
        (&reply.bytes[..], reply.header("content-type")),
        (&[0, 255, 128][..], Some("application/octet-stream"))
    );

    for data in [json!({"statusCode": 403, "body": "no", "id": 7}), json!({"statusCode": "OK"})] {
        assert_eq!(answer(data.clone()).await.expect(200).json(), data);
    }
    for (result, cause) in [
        (json!({"statusCode": 99}), "not 200 to 599"),
        (json!({"statusCode": 200, "body": "n*t", "isBase64Encoded": true}), "not base64"),
        (json!({"statusCode": 200, "headers": ["x"]}), "headers must map"),
    ] {
        let reply = answer(result).await.expect(500);
        assert!(reply.text().contains(cause), "{reply:?}");
    }
}

#[test]
async fn in_every_language() {
    for language in languages() {
        assert_reads_lambda_results(&Function::new(language, echo(language)).await).await;
    }
}

#[test]
async fn in_every_style() {
    let (event, usual) = (json!({"handler_style": "event"}), json!({}));
    for (language, fields, code) in [
        (Python, &event, "async def main(event, context): return event"),
        (Python, &usual, "import flask\ndef main(): return flask.request.get_json()"),
        (Node, &event, "exports.main = (event) => event;"),
        (Node, &usual, "module.exports = async (context, callback) => context.request.body;"),
        (Php, &usual, "<?php return $_POST;"),
        (Ruby, &usual, "def handler(context) = JSON.parse(context.request.body.read, symbolize_names: true)"),
    ] {
        if offered(language) {
            assert_reads_lambda_results(&Function::with(language, code, fields.clone()).await).await;
        }
    }
}

#[test]
async fn from_each_languages_own_types() {
    let go = r#"package main
type response struct {
    Status int `json:"statusCode"`
    Headers map[string]string `json:"headers"`
    Body string `json:"body"`
}
func Handler(map[string]any) (any, error) { return &response{Status: 403, Body: "no"}, nil }"#;
    for (language, code) in [
        (Python, "from http import HTTPStatus\ndef main(): return {'statusCode': HTTPStatus.FORBIDDEN, 'body': 'no'}"),
        (Node, "module.exports = (event, context) => ({ statusCode: 403, body: 'no' });"),
        (Php, "<?php function handler() { return (object) ['statusCode' => 403, 'body' => 'no']; }"),
        (Go, go),
    ] {
        if offered(language) {
            assert_reply(Function::new(language, code).await.get("1").await, 403, "text/plain", "no");
        }
    }
}

#[test]
async fn as_the_body_of_a_response_it_is_data() {
    for (language, code) in [
        (Python, "def main(): return {'statusCode': 403}, 200"),
        (Node, "module.exports = () => ({ status: 200, body: { statusCode: 403 } });"),
    ] {
        if offered(language) {
            assert_eq!(Function::new(language, code).await.text("1").await, r#"{"statusCode":403}"#);
        }
    }
}
