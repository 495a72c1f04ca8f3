use super::*;

#[tokio::test]
async fn the_request_is_racks() {
    needs!(Ruby);
    let code = r#"
def handler(context)
  context.logger.info("through the logger")
  request = context.request
  [request.is_a?(Rack::Request), request.params, request.path_parameters, request.headers["X-Kind"], context.env["QUERY_STRING"]]
end"#;
    let function = Function::new(Ruby, code).await;
    let request = function.post("42?x=1").header("content-type", "application/x-www-form-urlencoded");
    let reply = request.header("x-kind", "a").body("y=2").await.expect(200);
    assert_eq!(reply.json(), json!([true, {"x": "1", "y": "2", "id": "42"}, {"id": "42"}, "a", "x=1"]));
    assert!(function.log_of(&reply).await.contains("through the logger"));
}

#[tokio::test]
async fn results_become_responses() {
    needs!(Ruby);
    let code = r#"
def handler(context)
  case context.request.params["id"]
  when "string" then "<p>text"
  when "hash" then { a: 1 }
  when "triple" then [201, { "Content-Type" => "text/csv" }, ["a,", "b"]]
  when "finished" then Rack::Response.new(["gone"], 410).finish
  when "response" then Rack::Response.new.tap { |r| r.set_cookie("a", "1"); r.set_cookie("b", "2") }
  end
end"#;
    let function = Function::new(Ruby, code).await;
    assert_reply(function.get("string").await, 200, "text/html", "<p>text");
    assert_reply(function.get("hash").await, 200, "application/json", r#"{"a":1}"#);
    assert_reply(function.get("triple").await, 201, "text/csv", "a,b");
    assert_reply(function.get("finished").await, 410, "text/plain", "gone");
    assert_eq!(cookies(&function.get("response").await), ["a=1", "b=2"]);
    assert_eq!(function.text("nil").await, "");
}

#[tokio::test]
async fn every_file_is_loaded_once_and_gems_are_found() {
    needs!(Ruby);
    let files = [
        ("main.rb", "require_relative 'lib/count'\nrequire 'shout'\ndef handler = shout(\"#{word} #{$loads}\")"),
        ("lib/count.rb", "$loads = ($loads || 0) + 1"),
        ("other.rb", "def word = 'loaded'\ndef handler = 'a namesake'"),
        ("vendor/bundle/ruby/3.0.0/gems/shout-1.0/lib/shout.rb", "def shout(text) = text.upcase"),
        ("vendor/unused.rb", "raise 'must not load'"),
    ];
    assert_eq!(Function::from_files(Ruby, "main.handler", &files).await.text("1").await, "LOADED 1");
}

#[tokio::test]
async fn load_errors_name_their_file_and_line() {
    needs!(Ruby);
    for (helper, cause) in [("\nrequire 'absent'", "absent"), ("\n1 +* 2", "SyntaxError")] {
        let files = [("main.rb", "def handler = 1"), ("lib/helper.rb", helper)];
        Function::from_files(Ruby, "handler", &files).await.assert_fails(&[cause, "lib/helper.rb:2"]).await;
    }
    Function::new(Ruby, "def other = 1").await.assert_fails(&["main.rb", "method named handler"]).await;
}
