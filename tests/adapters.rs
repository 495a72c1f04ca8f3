//! The adapters that the test cluster cannot run, each called as its image's server would call it.
//!
//! Fission's router now and then cuts off an answer that has no `Content-Length`, and these servers add none.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use fission_console::internals::{self, GoTarget, adapter_files, frame, go_files};

use crate::support::*;

const RUBY_SERVER: &str = r#"
require "json"
module Fission; module V2; module Specializer; end; end; end
load "./0-console/adapter.rb"
request = Struct.new(:content_type, :body).new(ENV["FRAME_TYPE"], File.open("call", "rb"))
_, headers, body = fission_console_adapter(Struct.new(:request).new(request))
File.binwrite("answer", body.join)
File.write("lengths", [headers["Content-Length"], body.join.bytesize].join(" "))
"#;

const GO_SERVER: &str = r#"package main
import ("fmt"; "net/http/httptest"; "os")
func Handler(map[string]any) (any, error) { return map[string]any{"statusCode": 403, "body": "no"}, nil }
func main() {
    call, _ := os.Open("call")
    request, answer := httptest.NewRequest("POST", "/", call), httptest.NewRecorder()
    request.Header.Set("Content-Type", os.Getenv("FRAME_TYPE"))
    FissionConsoleAdapter(answer, request)
    os.WriteFile("answer", answer.Body.Bytes(), 0o600)
    os.WriteFile("lengths", fmt.Appendf(nil, "%s %d", answer.Result().Header.Get("Content-Length"), answer.Body.Len()), 0o600)
}"#;

/// A folder with these files and the configuration of revision `one`.
fn pod(files: &[(&str, &str)]) -> PathBuf {
    let folder = scratch("adapter");
    let config = r#"{"revision": "one", "file": "main.rb", "symbol": "handler"}"#;
    for (name, text) in [files, &[("secrets/tenant/one/config.json", config)]].concat() {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), text).unwrap();
    }
    folder
}

/// Sends a call for `revision`, checks the answer's length, and returns its frame's head and body.
fn call(pod: &Path, server: &mut Command, revision: &str) -> (Value, String) {
    let mut call = Vec::new();
    frame::put_head(&mut call, &json!({"revision": revision, "method": "GET", "path": "/", "timeout_ms": 60_000}), 0);
    fs::write(pod.join("call"), call).unwrap();
    run(server.current_dir(pod).env("CONSOLE_SECRETS_DIR", "secrets").env("FRAME_TYPE", frame::CONTENT_TYPE));
    let lengths = fs::read_to_string(pod.join("lengths")).unwrap();
    let (stated, real) = lengths.split_once(' ').unwrap();
    assert_eq!(stated, real);
    let answer = fs::read(pod.join("answer")).unwrap();
    let head_length = u32::from_be_bytes(*answer.first_chunk().unwrap()) as usize;
    let (head, body) = answer[frame::PREFIX..].split_at(head_length);
    (serde_json::from_slice(head).unwrap(), String::from_utf8(body.into()).unwrap())
}

fn assert_runs_its_handler(pod: &Path, server: &mut Command) {
    let (head, body) = call(pod, server, "one");
    assert_has(&head, json!({"status": 403, "cold": true}));
    assert_eq!(body, "no");

    let (head, body) = call(pod, server, "two");
    assert_has(&head, json!({"stale": true}));
    assert_eq!(body, "");
}

#[test]
fn rubys_answer_is_the_handlers_and_has_a_length() {
    needs!(OwnServer, Ruby);
    let own = [
        ("main.rb", "def handler(context = nil) = { statusCode: 403, body: context && word }"),
        ("scripts/reset_db.rb", "abort"),
        ("word.rb", "def word = 'no'"),
    ];
    let adapter = adapter_files(internals::Language::Ruby);
    let pod = pod(&adapter.iter().map(|(name, text)| (&**name, &**text)).chain(own).collect::<Vec<_>>());
    assert_runs_its_handler(&pod, Command::new(tool("ruby").unwrap()).args(["-e", RUBY_SERVER]));
}

#[test]
fn gos_answer_is_the_handlers_and_has_a_length() {
    needs!(OwnServer, Go);
    let adapter = go_files("Handler", GoTarget::Plugin);
    let mut files: Vec<_> = adapter.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    files.extend([("go.mod", "module function\ngo 1.21\n"), ("main.go", GO_SERVER)]);
    let mut go = Command::new(tool("go").unwrap());
    go.args(["run", "-trimpath", "."]).env("GOCACHE", go_cache());
    assert_runs_its_handler(
        &pod(&files),
        go.envs([("CGO_ENABLED", "0"), ("GOPROXY", "off"), ("GOTOOLCHAIN", "local")]),
    );
}
