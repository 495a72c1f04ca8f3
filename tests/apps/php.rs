//! PHP as any PHP server runs it: scripts, sessions, uploads, streams and front controllers.

use std::fs;

use reqwest::multipart::{Form, Part};

use crate::support::*;

/// A function of a tenant of its own, which takes every path below `/site`.
struct Site {
    user: Client,
}

impl Site {
    async fn new(entrypoint: &str, style: &str, files: &[(&str, &str)]) -> Self {
        needs!(Php);
        let user = shared().await.user();
        let mut fields = vec![("entrypoint", entrypoint), ("handler_style", style)];
        if style != "app" {
            fields.extend([("route", "/site/*"), ("methods", "GET,POST,PUT")]);
        }
        user.upload("site", Php, &zip(files), &fields).await.expect(201);
        Self { user }
    }

    async fn script(code: &str) -> Self {
        Self::new("main.php", "fission", &[("main.php", code)]).await
    }

    async fn handler(code: &str) -> Self {
        Self::new("main.php::handler", "fission", &[("main.php", code)]).await
    }

    fn request(&self, method: &str, path: &str) -> Request {
        self.user.request(method, &self.user.fn_path(&format!("site/{path}")))
    }

    fn get(&self, path: &str) -> Request {
        self.request("GET", path)
    }

    fn post(&self, path: &str) -> Request {
        self.request("POST", path)
    }

    async fn set_variables(&self, variables: Value) {
        self.user.patch("functions/site").json(json!({"env_vars": variables})).await.expect(200);
    }
}

fn cookie(reply: &Reply) -> String {
    reply.header("set-cookie").unwrap().split(';').next().unwrap().into()
}

#[test]
async fn each_call_starts_fresh_in_the_global_scope() {
    let main = "<?php require_once 'settings.php';
        function currency() { global $currency; static $calls = 0; return $currency . ++$calls; }
        echo currency(), ' ', (int) opcache_is_script_cached(__FILE__);";
    let files = [("main.php", main), ("settings.php", "<?php $currency = 'EUR';")];
    let site = Site::new("main.php", "fission", &files).await;
    for _ in 0..3 {
        assert_eq!(site.get("x").await.expect(200).text(), "EUR1 1");
    }
}

#[test]
async fn one_process_serves_call_after_call() {
    // A busy Fission frees a slot late, and then gives the next call a new pod.
    needs!(OwnServer);
    let site = Site::script("<?php echo getmypid();").await;
    let first = site.get("x").await.expect(200).text();
    // php-cgi would exit after 500.
    for _ in 0..510 {
        assert_eq!(site.get("x").await.expect(200).text(), first);
    }
}

const COUNTER: &str = "<?php
    if ($_SERVER['PATH_INFO'] === '/hold') { while (true) { echo 'x'; flush(); usleep(20000); } }
    session_start();
    if ($_SERVER['PATH_INFO'] === '/end') { session_destroy(); exit; }
    $_SESSION['filler'] = str_repeat('x', 100000);
    echo $_SESSION['visits'] = ($_SESSION['visits'] ?? 0) + 1;";

#[test]
async fn each_visitor_has_their_own_session() {
    let site = Site::script(COUNTER).await;
    let (first, second) = (site.get("x").await.expect(200), site.get("x").await.expect(200));
    assert_eq!([first.text(), second.text()], ["1", "1"]);
    assert_ne!(cookie(&first), cookie(&second));
    for (visitor, visits) in [(&first, "2"), (&first, "3"), (&second, "2")] {
        assert_eq!(site.get("x").header("cookie", &cookie(visitor)).await.text(), visits);
    }
    let other_tenants = Site::script(COUNTER).await;
    assert_eq!(other_tenants.get("x").header("cookie", &cookie(&first)).await.text(), "1");
}

#[test]
async fn a_session_follows_its_visitor_to_another_process() {
    let site = Site::script(COUNTER).await;
    let visitor = cookie(&site.get("x").await.expect(200));
    let visit = async |path| site.get(path).header("cookie", &visitor).await.expect(200).text();
    let _first_process = site.get("hold").stream().await;
    assert_eq!(visit("x").await, "2");
    visit("end").await;
    let _second_process = site.get("hold").stream().await;
    assert_eq!(visit("x").await, "1");
}

#[test]
async fn a_session_outlives_a_change_to_its_function() {
    let site = Site::script(COUNTER).await;
    let visitor = cookie(&site.get("x").await.expect(200));
    site.user.put_code("site", &format!("{COUNTER} ")).await.expect(200);
    assert_eq!(site.get("x").header("cookie", &visitor).await.text(), "2");
    site.set_variables(json!({"A": "1"})).await;
    assert_eq!(site.get("x").header("cookie", &visitor).await.text(), "3");
}

#[test]
async fn a_call_that_crashes_a_warm_worker_runs_once() {
    let site = Site::script("<?php error_log('ran'); if (isset($_GET['crash'])) posix_kill(getmypid(), 9);").await;
    site.get("x").await.expect(200);
    let reply = site.get("x?crash=1").await.expect_error(500, "signal 9");
    assert_eq!(site.user.log_of("site", &reply).await, "ran\n");
}

#[test]
async fn a_script_sees_only_its_own_files_and_gets_no_request_object_that_it_does_not_use() {
    let site = Site::script("<?php echo json_encode([glob('*'), preg_grep('/Psr/', get_included_files())]);").await;
    assert_eq!(site.get("x").await.expect(200).json(), json!([["main.php"], []]));
}

#[test]
async fn a_script_has_headers_input_and_credentials() {
    let site = Site::script(
        "<?php echo json_encode([file_get_contents('php://input'), $_SERVER['PHP_AUTH_USER'], $_SERVER['PHP_AUTH_PW'],
            $_SERVER['REMOTE_ADDR'], $_SERVER['REQUEST_URI'], $_SERVER['PHP_SELF'], $_POST, getallheaders()['X-Kind']]);
        header('X-Late: yes'); header('Content-Type: application/json'); setcookie('a', '1'); http_response_code(201);
        exit;",
    )
    .await;
    let request = site.request("PUT", "a%20b?x=1").header("authorization", "Basic YW5uOnM6Mw==").header("x-kind", "k");
    let reply = request.header("content-type", "application/x-www-form-urlencoded").body("n=%26").await.expect(201);
    let own = site.user.fn_path("site/a b");
    assert_eq!(reply.json(), json!(["n=%26", "ann", "s:3", "127.0.0.1", "/a%20b?x=1", own, {"n": "&"}, "k"]));
    assert_eq!((reply.header("x-late"), &*cookie(&reply)), (Some("yes"), "a=1"));
    assert_eq!(reply.header("x-powered-by"), None);
}

#[test]
async fn a_script_takes_an_upload_of_nearly_32_mb() {
    let site = Site::script("<?php echo $_POST['title'], ' ', filesize($_FILES['photo']['tmp_name']);").await;
    let photo = Part::bytes(vec![7; 31 << 20]).file_name("a.jpg");
    let reply = site.post("x").form(Form::new().text("title", "sea").part("photo", photo)).await;
    assert_eq!(reply.expect(200).text(), format!("sea {}", 31 << 20));
}

#[test]
async fn a_handler_has_uploaded_files_and_the_body_as_it_was_sent() {
    let site = Site::handler(
        "<?php function handler($context) {
            $request = $context['request'];
            $file = $request->getUploadedFiles()['photos'][0];
            return [$request::class, $request->getParsedBody(), $file->getClientFilename(), (string) $file->getStream(),
                (string) $request->getBody()];
        }",
    )
    .await;
    let body = "--b\r\nContent-Disposition: form-data; name=\"a.b\"\r\n\r\n1\r\n\
        --b\r\nContent-Disposition: form-data; name=\"photos[]\"; filename=\"a.txt\"\r\n\r\nsea\r\n--b--\r\n";
    let reply = site.post("x").header("content-type", "multipart/form-data; boundary=b").body(body).await.expect(200);
    assert_eq!(reply.json(), json!([r"Nyholm\Psr7\ServerRequest", {"a_b": "1"}, "a.txt", "sea", body]));
}

#[test]
async fn a_form_is_read_right_or_refused_with_the_cause() {
    let site = Site::script("<?php echo count($_POST), $_POST['name'] ?? '';").await;
    let send = |method, charset: &str, body: String| {
        let content_type = format!("application/x-www-form-urlencoded; charset={charset}");
        site.request(method, "x").header("content-type", &content_type).body(body)
    };
    let fields = |count| (0..count).map(|index| format!("f{index}=1")).collect::<Vec<_>>().join("&");
    for method in ["POST", "PUT"] {
        assert_eq!(send(method, "utf-8", fields(1500)).await.expect(200).text(), "1500");
        let refused = send(method, "utf-8", fields(10_002)).await.expect(413);
        assert!(refused.text().contains("Input variables exceeded 10000"), "{refused:?}");
        assert_eq!(send(method, "windows-1251", "name=%E4%E0".into()).await.expect(200).text(), "1да");
        assert!(send(method, "klingon", "name=a".into()).await.expect(415).text().contains("klingon"));
    }
}

#[test]
async fn a_header_cannot_pass_for_a_variable_or_for_another_header() {
    let site = Site::script(
        "<?php echo json_encode([$_SERVER['HTTP_PROXY'] ?? null, $_SERVER['HTTP_X_ROLE'] ?? null, getenv('HTTP_TOKEN'),
            $_SERVER['HTTP_TOKEN'], getenv('SERVER_NAME'), $request->getHeaderLine('x_role'),
            $request->getHeaderLine('token'), preg_grep('/^CONSOLE_(MARK|PLAN)/', array_keys($_SERVER))]);",
    )
    .await;
    site.set_variables(json!({"HTTP_TOKEN": "own", "SERVER_NAME": "shop"})).await;
    let reply = site.get("x").header("proxy", "p").header("x_role", "admin").header("token", "sent").await;
    assert_eq!(reply.expect(200).json(), json!([null, null, "own", "own", "shop", "admin", "sent", []]));
}

#[test]
async fn the_largest_variables_reach_the_script_and_its_children() {
    let site =
        Site::script("<?php echo strlen($_ENV['BIG']), ' ', trim(shell_exec('printf %s \"$BIG\" | wc -c'));").await;
    site.set_variables(json!({"BIG": "\u{1}я\"".repeat(16_000)})).await;
    assert_eq!(site.get("x").await.expect(200).text(), "64000 64000");
}

#[test]
async fn a_header_that_php_cannot_take_is_refused() {
    let site = Site::script("<?php echo strlen($_SERVER['HTTP_X_LONG']);").await;
    assert_eq!(site.get("x").header("x-long", &"x".repeat(60_000)).await.expect(200).text(), "60000");
    assert!(site.get("x").header("x-long", &"x".repeat(66_000)).await.expect(431).text().contains("64 KB"));
}

#[test]
async fn what_is_flushed_streams_until_the_caller_leaves() {
    for code in [
        "<?php while (true) { echo 'tick'; flush(); usleep(20000); }",
        "<?php ob_start(); while (true) { echo 'tick'; ob_flush(); flush(); usleep(20000); }",
        "<?php while (ob_get_level()) ob_end_clean(); while (true) { echo 'tick'; flush(); usleep(20000); }",
        "<?php return (function () { while (true) { yield 'tick'; usleep(20000); } })();",
    ] {
        let code = code.replace("<?php", "<?php register_shutdown_function(fn () => error_log('stopped'));");
        let site = Site::script(&code).await;
        let mut stream = site.get("x").stream().await;
        assert_eq!(stream.until("ticktick").await, "ticktick");
        let entry = format!("/v1/functions/site/invocations/{}", stream.headers["x-request-id"].to_str().unwrap());
        drop(stream);
        eventually("the script to stop", async || site.user.get(&entry).await.text().contains("stopped").then_some(()))
            .await;
    }
}

#[test]
async fn a_failure_never_looks_like_an_answer() {
    let site = Site::script(
        "<?php echo 'partial';
        if (isset($_GET['flush'])) { flush(); usleep(200000); }
        if ($_SERVER['PATH_INFO'] === '/throw') throw new Exception('it broke');
        if ($_SERVER['PATH_INFO'] === '/fatal') trigger_error('it broke', E_USER_ERROR);
        if ($_SERVER['PATH_INFO'] === '/kill') posix_kill(getmypid(), 9);",
    )
    .await;
    site.get("throw").await.expect_error(500, "it broke (main.php:3)");
    site.get("fatal").await.expect_error(500, "it broke (main.php:4)");
    for how in ["throw", "fatal", "kill"] {
        let reply = site.get(&format!("{how}?flush")).try_send().await;
        assert!(reply.as_ref().map_or(true, |reply| reply.status == 500), "{how}: {reply:?}");
        assert_eq!(site.get("fine?flush").await.expect(200).text(), "partial");
    }
}

#[test]
async fn a_long_answer_may_come_before_a_long_body_is_read() {
    let site = Site::script("<?php for ($i = 0; $i < 20; $i++) echo str_repeat('x', 1 << 20);").await;
    for _ in 0..2 {
        let reply = site.request("PUT", "x").body(vec![0; 4 << 20]).await.expect(200);
        assert_eq!(reply.bytes.len(), 20 << 20);
    }
}

#[test]
async fn a_call_finishes_after_sigterm() {
    let site = Site::script("<?php posix_kill(getmypid(), 15); usleep(50000); echo 'finished';").await;
    for _ in 0..3 {
        assert_eq!(site.get("x").await.expect(200).text(), "finished");
    }
}

#[test]
async fn a_handler_still_has_the_standard_streams() {
    let site =
        Site::handler("<?php function handler() { fwrite(STDERR, 'a'); fwrite(STDOUT, 'b'); return 'c'; }").await;
    let reply = site.get("x").await.expect(200);
    assert_eq!([site.user.log_of("site", &reply).await, reply.text()], ["ab", "c"]);
}

#[test]
async fn the_request_fits_a_projects_version_2_of_the_interfaces() {
    let autoload = r#"<?php namespace Psr\Http\Message;
        interface ServerRequestInterface { public function withQueryParams(array $query): ServerRequestInterface; }"#;
    let main = "<?php function handler($context) { return $context['request']->getQueryParams(); }";
    let site =
        Site::new("main.php::handler", "fission", &[("main.php", main), ("vendor/autoload.php", autoload)]).await;
    assert_eq!(site.get("x?a=1").await.expect(200).json(), json!({"a": "1"}));
}

#[test]
async fn without_psr_7_only_code_that_uses_it_fails() {
    let main = "<?php function handler($context) { return $_GET ? $context['request']->getMethod() : 'plain'; }";
    // As on a machine that lacks the package.
    let autoload = "<?php FissionConsole\\Call::$plan['libraries'] = '/nowhere';";
    let site =
        Site::new("main.php::handler", "fission", &[("main.php", main), ("vendor/autoload.php", autoload)]).await;
    assert_eq!(site.get("x").await.expect(200).text(), "plain");
    site.get("x?use").await.expect_error(500, "php-nyholm-psr7");
}

#[test]
async fn the_load_check_compiles_a_script_and_does_not_run_it() {
    for style in ["fission", "app"] {
        let site = Site::new("main.php", style, &[("main.php", "<?php echo 'old';")]).await;
        assert_eq!(site.get("x").await.text(), "old");
        let deploy = |code| site.user.put_code("site", code);
        deploy("<?php\necho 'new';\nbreak;").await.expect_error(400, "(main.php:3)");
        assert_eq!(site.get("x").await.text(), "old");
        deploy("<?php echo (int) file_exists($ran = '/tmp/ran' . getmypid()); touch($ran);").await.expect(200);
        assert_eq!(site.get("x").await.text(), "0");
    }
}

#[test]
async fn a_handler_is_no_application() {
    let site = Site::new("main.php", "app", &[("main.php", "<?php function handler() {}")]).await;
    site.get("x").await.expect_error(500, "handler_style");
}

const CONTROLLER: &str = "<?php echo json_encode(array_map(fn ($name) => $_SERVER[$name] ?? null,
    ['REQUEST_URI', 'SCRIPT_NAME', 'PATH_INFO', 'HTTP_X_FORWARDED_PREFIX']));
    if ($_SERVER['SCRIPT_FILENAME'] !== __FILE__ || $_SERVER['DOCUMENT_ROOT'] !== __DIR__ || getcwd() !== __DIR__) {
        throw new Exception('lost');
    }
    http_response_code(202);";

#[test]
async fn a_front_controller_finds_its_prefix() {
    let site = Site::new("public/index.php", "app", &[("public/index.php", CONTROLLER), ("composer.md", "")]).await;
    let prefix = site.user.fn_path("site");
    for (path, info) in [("", "/"), ("a%20b/c?x=%26", "/a b/c"), ("index.php/c", "/c")] {
        let reply = site.request("DELETE", path).await.expect(202);
        assert_eq!(reply.json(), json!([format!("{prefix}/{path}"), format!("{prefix}/index.php"), info, null]));
        assert_eq!(reply.header("content-type"), Some("text/html; charset=UTF-8"));
    }
}

#[test]
async fn static_files_are_served_and_source_is_not() {
    let hidden = [".env", "a/.b/c.css", "admin.php", "old.PHP.bak", "page.phtml", "lib.inc", "view.html"];
    let hidden_files = hidden.map(|name| format!("public/{name}"));
    let mut files =
        vec![("public/index.php", CONTROLLER), ("public/a b/x.css", "0123456789"), ("secret.txt", "secret")];
    files.push(("public/data.json", "{}"));
    files.extend(
        hidden_files.iter().map(|name| (&**name, if name.ends_with("html") { "<?php secret" } else { "secret" })),
    );
    let site = Site::new("public/index.php", "app", &files).await;

    let reply = site.get("a%20b/x.css?v=1").await.expect(200);
    assert_eq!((&*reply.text(), reply.header("content-type")), ("0123456789", Some("text/css;charset=UTF-8")));
    site.get("a%20b/x.css").header("if-none-match", reply.header("etag").unwrap()).await.expect(304);
    assert_eq!(site.request("HEAD", "a%20b/x.css").await.expect(200).header("content-length"), Some("10"));
    for (range, status, text) in [("2-4", 206, "234"), ("-2", 206, "89"), ("8-99", 206, "89"), ("10-", 416, "")] {
        let reply = site.get("a%20b/x.css").header("range", &format!("bytes={range}")).await;
        assert_eq!(reply.expect(status).text(), text);
    }
    site.get("data.json").await.expect(200);
    site.post("data.json").await.expect(202);
    for path in hidden.into_iter().chain(["index.php", "..%2Fsecret.txt", "data.json%00.css", "data.json/"]) {
        let reply = site.get(path).await;
        assert!(matches!(reply.status, 202 | 400) && reply.text() != "secret", "{path}: {reply:?}");
    }
}

#[test]
async fn a_controller_in_the_projects_root_gives_only_assets() {
    let (served, kept) = (["css/a.css", "robots.txt"], ["config.json", "shop.sqlite", "a.html", "vendor/a/b.js"]);
    let files: Vec<_> =
        served.iter().chain(&kept).map(|name| (*name, "x")).chain([("index.php", CONTROLLER)]).collect();
    let site = Site::new("index.php", "app", &files).await;
    for (paths, status) in [(&served[..], 200), (&kept[..], 202)] {
        for path in paths {
            site.get(path).await.expect(status);
        }
    }
}

#[test]
async fn the_template_logs_a_visitor_in() {
    let code = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/src/templates/php/app/public/index.php"));
    let site = Site::new("public/index.php", "app", &[("public/index.php", &code.unwrap()), ("notes.md", "")]).await;
    let send = |form| site.post("").header("content-type", "application/x-www-form-urlencoded").body(form);
    assert!(send("name=Ann&password=").await.expect(200).text().contains("Set the variable"));
    site.set_variables(json!({"PASSWORD": "s3cret"})).await;
    assert!(send("name=Ann&password=no").await.text().contains("Wrong password"));
    let visitor = cookie(&send("name=Ann&password=s3cret").await);
    assert!(site.get("").header("cookie", &visitor).await.text().contains("Hello, Ann!"));
}
