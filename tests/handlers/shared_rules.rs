//! What holds in all five languages. Each runs the same program, saved as a Windows editor would.

use super::*;

/// Prints its query, and answers by the route's parameter.
fn program(language: Language) -> &'static str {
    match language {
        Python => {
            r#"import os
ПРИВЕТ = os.environ["GREETING"]
def main(event, context):
    request = context.request
    print("printed", request.query_string)
    kind = request.headers["X-Fission-Params-Id"]
    if kind == "fail": raise ValueError("it broke")
    if kind == "noisy": print("x" * 200000)
    if kind == "huge": return "x" * 7000000
    return request.body if kind == "echo" else f"{ПРИВЕТ} {request.method} {request.query_string}""#
        }
        Node => {
            r#"const привет = process.env.GREETING;
module.exports = async ({ request }) => {
  const query = request.url.split("?")[1];
  console.log("printed", query);
  const kind = request.get("X-Fission-Params-Id");
  if (kind === "noisy") console.log("x".repeat(200000));
  if (kind === "fail") throw new Error("it broke");
  if (kind === "huge") return "x".repeat(7000000);
  return kind === "echo" ? request.rawBody : `${привет} ${request.method} ${query}`;
};"#
        }
        Go => {
            r#"package main
import ("fmt"; "io"; "net/http"; "os"; "strings")
var привет = os.Getenv("GREETING")
func Handler(w http.ResponseWriter, r *http.Request) {
    fmt.Println("printed", r.URL.RawQuery)
    switch r.Header.Get("X-Fission-Params-Id") {
    case "fail": panic("it broke")
    case "echo": io.Copy(w, r.Body); return
    case "noisy": fmt.Println(strings.Repeat("x", 200000))
    case "huge": io.WriteString(w, strings.Repeat("x", 7000000)); return
    }
    fmt.Fprint(w, привет, " ", r.Method, " ", r.URL.RawQuery)
}"#
        }
        Php => {
            r#"<?php declare(strict_types=1);
define('ПРИВЕТ', getenv('GREETING'));
function handler($context) {
    $request = $context['request'];
    error_log("printed {$request->getUri()->getQuery()}");
    $kind = $request->getHeaderLine('X-Fission-Params-Id');
    if ($kind === 'fail') throw new Exception('it broke');
    if ($kind === 'noisy') error_log(str_repeat('x', 200000));
    if ($kind === 'huge') return str_repeat('x', 7000000);
    echo $kind === 'echo' ? $request->getBody() : ПРИВЕТ . " {$request->getMethod()} {$request->getUri()->getQuery()}";
}"#
        }
        Ruby => {
            r##"ПРИВЕТ = ENV.fetch("GREETING")
def handler(context)
  request = context.request
  puts "printed #{request.query_string}"
  kind = request.headers["X-Fission-Params-Id"]
  puts "x" * 200_000 if kind == "noisy"
  raise "it broke" if kind == "fail"
  return "x" * 7_000_000 if kind == "huge"
  kind == "echo" ? request.body.read : "#{ПРИВЕТ} #{request.request_method} #{request.query_string}"
end"##
        }
    }
}

async fn follows_the_shared_rules(language: Language) {
    let code = format!("\u{feff}#!/usr/bin/env {language}\n{}", program(language)).replace('\n', "\r\n");
    let function = Function::with(language, &code, json!({"env_vars": {"GREETING": "здравствуй"}})).await;

    let reply = function.request("PATCH", "ask?x=1&x=2&y=&z=%26").await.expect(200);
    assert_eq!(reply.text(), "здравствуй PATCH x=1&x=2&y=&z=%26");

    let every_byte: Vec<u8> = (0..=255).cycle().take(2 << 20).collect();
    let echoed = function.post("echo").body(every_byte.clone()).await.expect(200).bytes;
    assert!(echoed == every_byte, "{} other bytes came back", echoed.len());

    let failed = function.get("fail").await.expect(500);
    let place = format!("main.{}:8", language.extension());
    assert!(failed.text().contains("it broke") && failed.text().contains(&format!("({place})")), "{failed:?}");
    assert_eq!(function.get("huge").await.expect(200).bytes.len(), 7_000_000);

    let noisy = function.get("noisy").await.expect(200);
    let quiet = function.get("ask?last").await.expect(200);
    let long_log = function.log_of(&noisy).await;
    assert!((60_000..70_000).contains(&long_log.len()) && long_log.contains("cut"), "{} bytes", long_log.len());
    assert_eq!(function.log_of(&quiet).await, "printed last\n");
}

#[test]
async fn in_python() {
    follows_the_shared_rules(Python).await;
}

#[test]
async fn in_node() {
    needs!(Node);
    follows_the_shared_rules(Node).await;
}

#[test]
async fn in_go() {
    needs!(Go);
    follows_the_shared_rules(Go).await;
}

#[test]
async fn in_php() {
    needs!(Php);
    follows_the_shared_rules(Php).await;
}

#[test]
async fn in_ruby() {
    needs!(Ruby);
    follows_the_shared_rules(Ruby).await;
}

#[test]
async fn a_misspelt_entrypoint_fails_with_the_functions_that_are_there() {
    let php = "<?php\nnamespace App;\nuse A\\{B, C};\nconst A = 1;\nfunction dryRun() { return \"{$a}\"; }\n?>\n";
    for (language, code, entrypoint, offer) in [
        (
            Python,
            "from os.path import join\ndef main(): pass\ndef dry_run(): pass",
            "main.dryrun",
            "defines main, dry_run",
        ),
        (Ruby, "def handler = 1\ndef dry_run = 2", "main.dryrun", "defines dry_run, handler"),
        (Php, "<?php function handler() {} function dryRun() {}", "main.dry", "defines handler, dryRun"),
        // The default entrypoint would run this file as a script, which does nothing.
        (Php, php, "handler", r"must name a function; it defines App\dryRun"),
    ] {
        if offered(language) {
            Function::with(language, code, json!({"entrypoint": entrypoint})).await.assert_fails(&[offer]).await;
        }
    }
}
