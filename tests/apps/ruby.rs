//! Ruby's applications, streams and calls that share a process.

use futures_util::future::join_all;
use tokio::io::AsyncWriteExt;

use crate::support::*;

/// A function `f`, which takes every path below its route.
async fn handler(code: &str, mut fields: Value) -> Client {
    needs!(Ruby);
    let user = shared().await.user();
    (fields["route"], fields["methods"]) = ("/f/*".into(), json!(["GET", "POST"]));
    user.create_with("f", Ruby, code, fields).await;
    user
}

async fn application(entrypoint: &str, files: &[(&str, &str)]) -> Client {
    needs!(Ruby, Tool("puma"));
    let user = shared().await.user();
    user.upload("f", Ruby, &zip(files), &[("handler_style", "app"), ("entrypoint", entrypoint)]).await.expect(201);
    user
}

/// The same `respond(env)` as a handler on the main thread, as one on the pool, and as an application.
async fn every_server(code: &str) -> [Client; 3] {
    let as_handler = format!("{code}\ndef handler(context) = respond(context.env)");
    let rackup = "require './main'\nrun ->(env) { respond(env) }";
    [
        handler(&as_handler, json!({})).await,
        handler(&as_handler, json!({"concurrency": 20})).await,
        application("config.ru", &[("main.rb", code), ("config.ru", rackup)]).await,
    ]
}

fn id_of(headers: &reqwest::header::HeaderMap) -> String {
    headers["x-request-id"].to_str().unwrap().to_owned()
}

/// Waits until the call's entry in history has `text`, in its log or its error.
async fn entry_with(user: &Client, id: &str, text: &str) -> Value {
    let path = format!("/v1/functions/f/invocations/{id}");
    let entry = async || Some(user.get(&path).await).filter(|entry| entry.text().contains(text));
    eventually(&format!("{text:?} is in the call's history"), entry).await.json()
}

async fn assert_fails(user: &Client, cause: &str) {
    let answer = user.invoke("f", json!({})).await;
    assert!(answer["status"] == 500 && answer["error"].as_str().unwrap().contains(cause), "{answer:#}");
}

#[test]
async fn calls_share_a_process_and_each_has_its_own_log() {
    // No call answers until all ten are in this process.
    let code = r#"
ARRIVED = []
def respond(env)
  name = env["QUERY_STRING"]
  puts "before #{name}"
  ARRIVED << name
  sleep 0.01 until ARRIVED.size == 10
  Thread.new { warn "thread #{name}" }.join
  Enumerator.new { |out| out << STDERR.print("fiber #{name}") }.next
  [200, {}, [name]]
end"#;
    for user in &every_server(code).await[1..] {
        let replies = join_all((0..10).map(|n| user.call(&format!("f/?{n}")).into_future())).await;
        for (n, reply) in replies.into_iter().enumerate() {
            let reply = reply.expect(200);
            assert_eq!(reply.text(), n.to_string());
            assert_eq!(user.log_of("f", &reply).await, format!("before {n}\nthread {n}\nfiber {n}"));
        }
    }
}

#[test]
async fn more_calls_than_threads_wait_their_turn() {
    let code = "def handler\n  sleep 0.05\n  Thread.list.size\nend";
    let user = handler(code, json!({"concurrency": 200, "memory_mb": 64})).await;
    let replies = join_all((0..100).map(|_| user.call("f/").into_future())).await;
    let most = replies.into_iter().map(|reply| reply.expect(200).text().parse::<u32>().unwrap()).max().unwrap();
    assert!((3..=9).contains(&most), "{most} threads");
}

#[test]
async fn a_thread_that_prints_after_the_answer_is_in_its_own_calls_log() {
    let code = r#"
SECOND_CALL = Queue.new
def respond(env)
  puts env["PATH_INFO"]
  if $late then SECOND_CALL.close and $late.join else $late = Thread.new { SECOND_CALL.pop; puts "late" } end
  [200, {}, []]
end"#;
    for user in every_server(code).await {
        let first = user.call("f/first").await.expect(200);
        let second = user.call("f/second").await.expect(200);
        assert_eq!(entry_with(&user, &id_of(&first.headers), "late").await["logs"], "/first\nlate\n");
        assert_eq!(user.log_of("f", &second).await, "/second\n");
    }
}

const STREAMS: &str = r#"
class Parts
  def initialize(kind) = @kind = kind
  def close = puts("closed")
  def each
    yield "first"
    raise IOError, "in the middle" if @kind == "/broken" && sleep(0.5)
    yield "." while @kind == "/endless" && sleep(0.01)
    yield " last"
  end
end
def respond(env)
  return [200, {}, proc { |out| Thread.new { (out << "from a").write(" thread"); out.close } }] if env["PATH_INFO"] == "/callable"
  [200, { "content-type" => "text/plain" }, Parts.new(env["PATH_INFO"])]
end"#;

#[test]
async fn a_body_is_streamed_and_closed() {
    for user in every_server(STREAMS).await {
        let whole = user.call("f/whole").await.expect(200);
        assert_eq!(whole.text(), "first last");
        assert_eq!(entry_with(&user, &id_of(&whole.headers), "closed").await["logs"], "closed\n");
        assert_eq!(user.call("f/callable").await.expect(200).text(), "from a thread");
        assert_eq!(user.output("f").await, "first last");
    }
}

#[test]
async fn a_stream_ends_when_its_caller_leaves() {
    for user in every_server(STREAMS).await {
        let mut endless = user.call("f/endless").stream().await;
        endless.until("first...").await;
        let id = id_of(&endless.headers);
        drop(endless);
        entry_with(&user, &id, "closed").await;
        user.call("f/whole").await.expect(200);
    }
}

#[test]
async fn a_failure_in_a_stream_cuts_it() {
    for user in every_server(STREAMS).await {
        let broken = user.call("f/broken").stream().await;
        let id = id_of(&broken.headers);
        assert_eq!(broken.rest().await, Err(b"first".to_vec()));
        entry_with(&user, &id, "IOError: in the middle (main.rb:7)").await;
    }
}

#[test]
async fn an_enumerator_is_a_stream() {
    let code = r#"
def handler(context)
  Enumerator.new do |out|
    raise "too early" if context.request.path == "/early"
    loop { out << "<p>more"; sleep 0.01 }
  rescue IOError
    puts "the caller left"
  end
end"#;
    let user = handler(code, json!({})).await;
    user.call("f/early").await.expect_error(500, "too early (main.rb:4)");
    let mut endless = user.call("f/").stream().await;
    assert_eq!(endless.headers["content-type"], "text/html; charset=utf-8");
    endless.until("<p>more<p>more").await;
    let id = id_of(&endless.headers);
    drop(endless);
    entry_with(&user, &id, "the caller left").await;
}

#[test]
async fn work_after_the_answer_belongs_to_its_call() {
    // The work waits for a second call, so the first was answered before it.
    let code = r#"
SECOND_CALL = Queue.new
def work = [-> { SECOND_CALL.pop; puts "one" }, -> { raise "it broke later" }, -> { puts "two" }]
def handler(context)
  return SECOND_CALL.close && "" if context.request.path == "/second"
  work.each { |piece| context.wait_until(&piece) }
  context.wait_until(Thread.new { SECOND_CALL.pop })
end
App = lambda do |env|
  env["PATH_INFO"] == "/second" ? SECOND_CALL.close : env["rack.after_reply"].concat(work)
  [200, {}, []]
end"#;
    for user in [handler(code, json!({"concurrency": 5})).await, application("main.rb:App", &[("main.rb", code)]).await]
    {
        let id = id_of(&user.call("f/first").await.expect(200).headers);
        let second = user.call("f/second").await.expect(200);
        entry_with(&user, &id, "it broke later (main.rb:3)").await;
        let entry = entry_with(&user, &id, "two\\n").await;
        // The error's trace is in the log too.
        let log = entry["logs"].as_str().unwrap();
        assert!(log.starts_with("one\n") && log.contains("two\n"), "{log}");
        assert_eq!(user.log_of("f", &second).await, "");
    }
    assert_fails(&handler("def handler(context) = context.wait_until(1)", json!({})).await, "takes a block").await;
}

#[test]
async fn a_timeout_fails_one_call_of_those_that_share_a_process() {
    let code = "def handler(context) = context.request.path == '/stuck' ? sleep : 'fine'";
    let user = handler(code, json!({"concurrency": 5, "timeout": 2})).await;
    user.until_warm("f/").await;
    let (stuck, other) = tokio::join!(user.call("f/stuck").into_future(), user.call("f/").into_future());
    stuck.expect_error(502, "timed out");
    other.expect(200);
    assert_eq!(user.call("f/").await.expect(200).text(), "fine");
}

#[test]
async fn the_environment_passes_racks_lint_and_has_the_caller() {
    let code = r#"
require "uri" # Rack 2's Lint uses it without requiring it.
def respond(env)
  inspect = lambda do |checked|
    request = Rack::Request.new(checked)
    seen = [request.url, checked["REMOTE_ADDR"], request.path_info, request.body.read, checked.keys.grep(/CONSOLE/)]
    [200, { "content-type" => "application/json" }, [JSON.generate(seen)]]
  end
  Rack::Lint.new(inspect).call(env)
end"#;
    let base = shared().await.url();
    for (user, is_app) in every_server(code).await.into_iter().zip([false, false, true]) {
        let path = user.fn_path("f/a%20b?x=%26");
        let reply = user.post(&path).body("ping").await.expect(200);
        // A handler's SCRIPT_NAME is empty, so that its `request.path` lies below the route.
        let url = base.clone() + if is_app { &path } else { "/a%20b?x=%26" };
        assert_eq!(reply.json(), json!([url, "127.0.0.1", "/a%20b", "ping", []]));
    }
}

#[test]
async fn a_handlers_request_has_the_called_address_and_reads_a_forms_charset() {
    let code = "def handler(context) = context.request.then { |it| [it.url, it.path, it.ip, it.POST] }";
    let user = handler(code, json!({})).await;
    let path = user.fn_path("f/a?page=2");
    let post = |charset: &str| {
        let kind = format!("application/x-www-form-urlencoded; charset={charset}");
        user.post(&path).header("content-type", &kind).body("%E8=%E4%E0+1")
    };
    let url = shared().await.url() + &path;
    assert_eq!(post("windows-1251").await.expect(200).json(), json!([url, "/a", "127.0.0.1", {"и": "да 1"}]));
    let refused = post("klingon").await;
    assert!(refused.status >= 400 && refused.text().contains("klingon"), "{refused:?}");
}

#[test]
async fn a_handler_cannot_break_its_connection_with_headers_or_a_body() {
    let code = r#"
def handler(context)
  case context.request.path
  when "/empty" then [204, {}, ["not sent"]]
  when "/length" then [200, { "content-length" => "2", "x-console-failed" => "1" }, ["longer"]]
  else [200, { "a\r\nb" => "c" }, []]
  end
end"#;
    let user = handler(code, json!({})).await;
    assert_eq!(user.call("f/empty").await.expect(204).text(), "");
    user.call("f/name").await.expect_error(500, "header");
    assert_eq!(user.call("f/length").await.expect(200).text(), "longer");
}

#[test]
async fn a_forked_child_ends_on_sigterm_and_the_worker_does_not() {
    let code = r#"
def handler
  started, starting = IO.pipe
  child = fork { starting.puts; sleep }
  started.gets
  Process.kill("TERM", Process.pid, child)
  Process.wait2(child).last.termsig
end"#;
    assert_eq!(handler(code, json!({})).await.output("f").await, "15");
}

#[test]
async fn an_application_has_its_middleware_its_prefix_and_its_errors() {
    let rackup = r##"
use Rack::Lint
map("/old") { run ->(env) { [302, { "location" => env["SCRIPT_NAME"].sub(/old\z/, "new") }, []] } }
map("/new") { run ->(env) { [200, {}, ["#{env["REQUEST_METHOD"]} in #{ENV["RACK_ENV"]}"]] } }
run ->(env) { raise "it broke" }"##;
    let user = application("config.ru", &[("config.ru", rackup), ("script.rb", "abort")]).await;
    let new = user.fn_path("f/new");
    assert_eq!(user.call("f/old").await.expect(302).header("location"), Some(new.as_str()));
    assert_eq!(user.delete(&new).await.expect(200).text(), "DELETE in production");
    user.call("f").await.expect_error(500, "RuntimeError: it broke (config.ru:5)");
}

#[test]
async fn a_call_that_never_reaches_the_application_ends() {
    // A pod gets a body only once it is whole.
    needs!(LocalEngine);
    let user = application("config.ru", &[("config.ru", "run ->(env) { [200, {}, [Process.pid.to_s]] }")]).await;
    user.patch("functions/f").json(json!({"concurrency": 1, "timeout": 600})).await.expect(200);
    user.call(&format!("f/?{}", "x".repeat(20_000))).await.expect(400);
    let mut upload = user.send_head("POST", &user.fn_path("f"), "content-length: 10000000\r\n").await;
    upload.write_all(&[b'x'; 2_000_000]).await.unwrap();
    drop(upload);
    let ended = async || {
        let calls = user.read("/v1/functions/f/invocations").await;
        let calls = calls.as_array().unwrap();
        (calls.len() == 2 && calls.iter().all(|call| call["running"] == false)).then_some(())
    };
    eventually("both calls have ended", ended).await;
}

#[test]
async fn a_hijacked_socket_is_a_websocket_and_one_call() {
    let rackup = r#"
require "digest/sha1"
run(lambda do |env|
  socket = env["rack.hijack"].call
  accept = Digest::SHA1.base64digest(env["HTTP_SEC_WEBSOCKET_KEY"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11")
  socket.write("HTTP/1.1 101 OK\r\nupgrade: websocket\r\nconnection: upgrade\r\nsec-websocket-accept: #{accept}\r\n\r\n")
  Thread.new do
    # The test's messages are short, and masked with zeros.
    while (head = socket.read(6))
      text = socket.read(head.getbyte(1) & 127).upcase
      socket.write([0x81, text.size, text].pack("CCa*"))
    end
    puts "gone"
    socket.close
  end
  [-1, {}, []]
end)"#;
    let user = application("config.ru", &[("config.ru", rackup)]).await;
    // More than the process has threads for calls.
    let mut sockets = Vec::new();
    for _ in 0..35 {
        sockets.push(user.websocket(&user.fn_path("f")).await.unwrap());
    }
    for socket in &mut sockets {
        socket.send("ping").await;
        assert_eq!(socket.receive().await.as_deref(), Some("PING"));
    }
    drop(sockets);
    let ended = async || {
        let calls = user.read("/v1/functions/f/invocations").await;
        let is_over = |call: &&Value| call["running"] == false && call["error"].is_null();
        (calls.as_array().unwrap().iter().filter(is_over).count() == 35).then_some(())
    };
    eventually("every call has ended", ended).await;
}

#[test]
async fn code_under_the_wrong_style_fails_with_the_setting_to_change() {
    let code = "App = ->(env) { [200, {}, []] }\nOther = 1";
    let user = handler(code, json!({"handler_style": "fission", "entrypoint": "main.handler"})).await;
    assert_fails(&user, "If App is a Rack application, set handler_style to app").await;
    let user = application("main.rb:Other", &[("main.rb", "Other = 1\ndef handler = 1")]).await;
    assert_fails(&user, "set handler_style to fission").await;
}

#[test]
async fn a_vendored_gem_is_required_from_its_gemspecs_paths() {
    let gemspec = "# -*- encoding: utf-8 -*-\n# stub: shout 1.0 ruby lib/shout-ruby\0more\n";
    let files = [
        ("config.ru", "require 'shout'\nrequire 'mark'\nrun ->(env) { [200, {}, [SHOUT + MARK]] }"),
        ("vendor/bundle/ruby/3.0.0/specifications/shout-1.0.gemspec", gemspec),
        ("vendor/bundle/ruby/3.0.0/gems/shout-1.0/lib/shout-ruby/shout.rb", "SHOUT = 'HEY'"),
        ("vendor/bundle/ruby/3.0.0/gems/shout-1.0/more/mark.rb", "MARK = '!'"),
    ];
    assert_eq!(application("config.ru", &files).await.call("f/").await.expect(200).text(), "HEY!");
}
