use super::*;

#[test]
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

#[test]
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

#[test]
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

#[test]
async fn load_errors_name_their_file_and_line() {
    needs!(Ruby);
    for (helper, cause) in [("\nrequire 'absent'", "absent"), ("\n1 +* 2", "SyntaxError")] {
        let files = [("main.rb", "def handler = 1"), ("lib/helper.rb", helper)];
        Function::from_files(Ruby, "handler", &files).await.assert_fails(&[cause, "lib/helper.rb:2"]).await;
    }
    Function::new(Ruby, "def other = 1").await.assert_fails(&["main.rb", "method named handler"]).await;
}

#[test]
async fn a_file_that_nothing_requires_is_not_run_for_its_effects() {
    needs!(Ruby);
    let files = [
        ("main.rb", "require_relative 'boot'\ndef handler = ENV.select { |name| name.start_with?('RAN_') }.keys"),
        ("boot.rb", "LIMIT = 1\nENV['RAN_BOOT'] = '1'"),
        ("scripts/reset_db.rb", "\u{feff}def wipe = ENV.store('RAN_SCRIPT', '1')\r\nwipe\r\n"),
        ("scripts/all.rb", "require_relative 'reset_db'"),
        ("scripts/assigned.rb", "RESULT = ENV.store('RAN_ASSIGNED', '1')"),
        ("scripts/local.rb", "LIMIT = 1\nname = ENV.store('RAN_LOCAL', '1')"),
        ("scripts/by_path.rb", "require File.expand_path('reset_db', __dir__)"),
        ("scripts/each.rb", "%w[A B].each { |table| ENV.store('RAN_EACH', table) }"),
        ("scripts/in_class.rb", "class Purge\n  ENV['RAN_IN_CLASS'] = '1'\nend"),
        ("scripts/guarded.rb", "ENV['RAN_GUARDED'] = '1' if __FILE__ == $0"),
        ("scripts/conditional.rb", "begin\n  ENV['RAN_CONDITIONAL'] = '1' unless ENV['DRY']\nrescue\nend"),
        ("spec/main_spec.rb", "require 'absent'\ndescribe('main') {}"),
    ];
    let function = Function::from_files(Ruby, "main.handler", &files).await;
    let reply = function.get("1").await.expect(200);
    assert_eq!(reply.json(), json!(["RAN_BOOT"]));
    let log = function.log_of(&reply).await;
    assert!(log.contains("scripts/reset_db.rb") && !log.contains("boot.rb"), "{log}");
}

#[test]
async fn files_that_only_define_things_need_no_require() {
    needs!(Ruby);
    let main = "EARLY = LIMIT\n\
                def handler = [EARLY, Shop::Cart.new.size, 'a'.shout, $store.size, send('to' + 'tal'), Kind::ALL, tool]";
    let files = [
        ("a_config.rb", "require 'json'\nLIMIT = ENV.fetch('LIMIT', '3').to_i\n$store ||= Array.new(2)"),
        ("lib/cart.rb", "module Shop\n  class Cart\n    attr_reader :a\n    def size = Point.new(4).x\n  end\nend"),
        ("lib/kind.rb", "class Kind\n  ALL = []\n  def self.register(name) = ALL << name\nend"),
        ("lib/kinds/book.rb", "require_relative '../kind'\nclass Book < Kind\n  register 'book'\nend"),
        ("lib/point.rb", "Point = Struct.new(:x) unless defined?(Point)"),
        ("lib/text.rb", "class String\n  def shout = upcase\nend"),
        ("lib/total.rb", "require 'json' rescue nil\n%i[total].each do |name|\n  define_method(name) { 5 }\nend"),
        ("main.rb", main),
        ("tool.rb", "def tool = 6\nif __FILE__ == $PROGRAM_NAME\n  abort\nend"),
    ];
    let reply = Function::from_files(Ruby, "main.handler", &files).await.get("1").await;
    assert_eq!(reply.expect(200).json(), json!([3, 4, "A", 2, 5, ["book"], 6]));
}

#[test]
async fn a_helper_may_configure_what_it_defines() {
    needs!(Ruby);
    let files = [
        ("main.rb", "def handler = [greet, T[:a], pair.x, 'a'.shout, LIST, $seen[:a], 'b'.whisper]"),
        ("log.rb", "require 'logger'\nLOG = Logger.new($stdout)\nLOG.level = Logger::INFO\ndef greet = LOG.level"),
        ("table.rb", "T = {}\nT[:a] = 2"),
        ("pair.rb", "$stdout.sync = true\nSTDERR.sync = true\nPair = Struct.new(:x)\ndef pair = Pair.new(3)"),
        ("text.rb", "class String\n  SEP = Regexp.new('a')\n  def shout = upcase\nend"),
        ("text_more.rb", "class String\n  DOT = String.new('.')\n  def whisper = self + DOT\nend"),
        ("list.rb", "LIST = []\nLIST << 4\nLIST.push(5)\nLIST.freeze"),
        ("seen.rb", "$seen = { a: 5 }\n$seen[:a] += 1"),
    ];
    let reply = Function::from_files(Ruby, "main.handler", &files).await.get("1").await;
    assert_eq!(reply.expect(200).json(), json!([1, 2, 3, "A", [4, 5], 6, "b."]));
}

#[test]
async fn a_script_that_shares_a_name_with_loaded_code_is_not_run() {
    needs!(Ruby);
    let main = "# Tasks are run by hand.\n\
                def handler = [Shop.title, Shop::RATE, DB, ENV.keys.grep(/^RAN_/), 'no Chores']";
    let reset =
        "module Shop\n  class ResetDb\n    def self.run = ENV.store('RAN_RESET', '1')\n  end\n  ResetDb.run\nend";
    let files = [
        ("main.rb", main),
        ("db.rb", "DB = String.new('db')"),
        ("shop.rb", "module Shop\n  def self.title = 'shop'\nend"),
        ("shop/rate.rb", "module Shop\n  RATE = Integer('2')\nend"),
        ("bin/reset_db.rb", reset),
        ("bin/purge.rb", "DB = String.new('other')\nDELETED = ENV.store('RAN_PURGE', '1')"),
        ("bin/tasks.rb", "module Tasks\n  ENV.store('RAN_TASKS', '1')\nend"),
        ("bin/chores.rb", "module Chores\n  ENV.store('RAN_CHORES', '1')\nend"),
        ("bin/text.rb", "\"#{ENV.store('RAN_TEXT', '1')}\""),
        ("bin/clear.rb", "DB[0] = ENV.store('RAN_CLEAR', '1')\ndef title = 1"),
    ];
    let reply = Function::from_files(Ruby, "main.handler", &files).await.get("1").await;
    assert_eq!(reply.expect(200).json(), json!(["shop", 2, "db", [], "no Chores"]));
}

#[test]
async fn an_optional_parameter_gets_the_context() {
    needs!(Ruby);
    for (signature, output) in [
        ("(context = nil) = context.request.params['id']", "42"),
        ("(c = nil) = c.request.params['id']", "42"),
        ("(context, more = '!') = context.request.params['id'] + more", "42!"),
        ("(*all) = all[0].request.params['id']", "42"),
        ("(context: nil) = context.request.params['id']", "42"),
        ("(\n  # The call.\n\n  c =\n    nil\n)\n  c.request.params['id']\nend", "42"),
        ("(name = 'world') = name", "world"),
        ("(name = 'world') # not name = nil\n  was, name = name, nil\n  name = nil\n  was\nend", "world"),
    ] {
        assert_eq!(Function::new(Ruby, &format!("def handler{signature}")).await.text("42").await, output);
    }
}
