use super::*;

#[test]
async fn the_request_is_psr_7() {
    needs!(Php);
    let code = r#"<?php
function describe(Psr\Http\Message\ServerRequestInterface $r, Psr\Log\LoggerInterface $logger): array {
    $logger->warning('through the logger', ['a' => 1]);
    return [$r->getParsedBody(), $r->getQueryParams(), $r->getAttribute('id'), $r->getCookieParams(),
            $r->withHeader('X-Kind', 'b')->getHeader('x-kind'), $r->getHeader('X-KIND'), $r->getBody()->getContents()];
}
function handler($context) { return describe($context['request'], $context['logger']); }"#;
    let function = Function::new(Php, code).await;
    for (kind, body) in [("application/x-www-form-urlencoded", "a=%26"), ("application/json", r#"{"a":"&"}"#)] {
        let request = function.post("42?x[]=1&x[]=2").header("x-kind", "a").header("cookie", "c=1; d=%20");
        let reply = request.header("content-type", kind).body(body).await.expect(200);
        let cookies = json!({"c": "1", "d": " "});
        assert_eq!(reply.json(), json!([{"a": "&"}, {"x": ["1", "2"]}, "42", cookies, ["b"], ["a"], body]));
        assert!(function.log_of(&reply).await.contains(r#"WARNING: through the logger {"a":1}"#));
    }
}

#[test]
async fn results_become_responses() {
    needs!(Php);
    let code = r#"<?php
function handler($context) {
    $response = $context['response'];
    switch ($context['request']->getAttribute('id')) {
        case 'written': echo 'stray'; $response->getBody()->write('written'); return;
        case 'echo': require_once 'marked.php'; echo '<p>', $undefined, 'echoed'; return;
        case 'string': return 'returned';
        case 'array': return ['a' => 1];
        case 'react': return new React\Http\Message\Response(202, ['Content-Type' => 'text/csv'], 'a,b');
        case 'exit': exit;
    }
    $response->getBody()->write('gone');
    return $response->withStatus(410)->withHeader('Set-Cookie', 'a=1')->withAddedHeader('Set-Cookie', 'b=2');
}"#;
    let files = [("main.php", code), ("marked.php", "\u{feff}<?php\r\n")];
    let function = Function::from_files(Php, "main.php::handler", &files).await;
    let reply = function.get("written").await;
    assert_eq!(function.log_of(&reply).await, "stray");
    assert_reply(reply, 200, "text/plain", "written");
    assert_reply(function.get("echo").await, 200, "text/html", "<p>echoed");
    assert!(function.get("exit").await.expect(500).text().contains("exited"));
    assert_reply(function.get("string").await, 200, "text/plain", "returned");
    assert_reply(function.get("array").await, 200, "application/json", r#"{"a":1}"#);
    assert_reply(function.get("react").await, 202, "text/csv", "a,b");
    let reply = function.get("response").await;
    assert_eq!(cookies(&reply), ["a=1", "b=2"]);
    assert_reply(reply, 410, "text/plain", "gone");
}

#[test]
async fn a_script_runs_on_every_call() {
    needs!(Php);
    for code in [
        "\u{feff}<?php http_response_code(201); $logger->info('ran'); echo $request->getQueryParams()['n'];",
        "<?php function show($text) { echo $text; } http_response_code(201); show($_GET['n']);",
        "<?php http_response_code(201); exit($_GET['n']);",
    ] {
        let function = Function::new(Php, code).await;
        for word in ["first", "second"] {
            assert_reply(function.get(&format!("1?n={word}")).await, 201, "text/plain", word);
        }
    }
}

#[test]
async fn the_functions_own_libraries_win() {
    needs!(Php);
    let autoload = r#"<?php spl_autoload_register(function ($class) {
        if ($class === 'Psr\Log\LoggerInterface') eval('namespace Psr\Log; interface LoggerInterface { const OWN = "own"; }');
    }, prepend: true);"#;
    let code = "<?php function handler($context) { return $context['logger']::OWN; }";
    let function = Function::from_files(Php, "handler", &[("main.php", code), ("vendor/autoload.php", autoload)]).await;
    assert_eq!(function.text("1").await, "own");
}

#[test]
async fn load_errors_name_their_file_and_line() {
    needs!(Php);
    for (helper, cause) in [
        ("<?php\nrequire 'absent.php';", "absent.php"),
        ("<?php\nfunction broken(;", "syntax error"),
        ("<?php\nfunction handler() {}", "Cannot redeclare"),
    ] {
        let files = [("main.php", "<?php function handler() {} require 'lib/helper.php';"), ("lib/helper.php", helper)];
        let function = Function::from_files(Php, "main.php::handler", &files).await;
        function.assert_fails(&[cause, "(lib/helper.php:2)"]).await;
    }
}
