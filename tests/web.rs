//! The web console: how its files are served, and its end-to-end tests in Chromium (`src/web/test`).

use std::io::Read;
use std::path::Path;

use crate::support::*;

#[test]
async fn the_console_is_served_under_a_strict_policy() {
    let visitor = shared().await.anonymous();
    for path in ["/", "/console"] {
        let reply = visitor.get(path).await.expect(302);
        assert_eq!(reply.headers["location"], "console/");
    }
    let page = visitor.get("/console/").await.expect(200);
    assert_eq!(page.headers["content-type"], "text/html; charset=utf-8");
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    visitor.request("HEAD", "/console/").await.expect(200);
    assert!(visitor.get("/console/licenses.txt").await.expect(200).text().contains("@codemirror/view"));
}

#[test]
async fn a_file_is_compressed_and_sent_only_once() {
    let visitor = shared().await.anonymous();
    let plain = visitor.get("/console/console.css").await.expect(200);
    let packed = visitor.get("/console/console.css").header("accept-encoding", "gzip, br").await.expect(200);
    assert_eq!(packed.headers["content-encoding"], "gzip");
    let mut unpacked = String::new();
    flate2::read::GzDecoder::new(&packed.bytes[..]).read_to_string(&mut unpacked).unwrap();
    assert_eq!(unpacked, plain.text());

    let tag = plain.headers["etag"].to_str().unwrap();
    visitor.get("/console/console.css").header("if-none-match", tag).await.expect(304);
    visitor.get("/console/").header("if-none-match", tag).await.expect(200);
}

#[test]
async fn the_console_hides_no_error_of_the_api() {
    let user = shared().await.user();
    user.get("/console/api/nothing").await.expect_error(404, "no such path");
    user.get("/console/nothing.js").await.expect_error(404, "no such path");
    user.get("auth").await.expect_error(405, "POST");
    user.post("/console/").await.expect_error(405, "GET");
}

#[test]
async fn a_user_goes_from_signing_in_to_deleting_in_chromium() {
    run_in_chromium("single-tab.mjs").await;
}

#[test]
async fn two_tabs_keep_each_others_changes_and_sign_out_together() {
    needs!(Node, Tool("npm"));
    run_in_chromium("two-tabs.mjs").await;
}

#[test]
async fn streams_the_load_check_and_applications_work_in_chromium() {
    needs!(Node);
    run_in_chromium("applications.mjs").await;
}

#[test]
async fn a_login_form_works_on_a_functions_host_name_in_chromium() {
    needs!(OwnServer);
    run_in_chromium("host-names.mjs").await;
}

#[test]
async fn usage_the_audit_and_a_suspension_show_in_chromium() {
    needs!(OwnServer);
    run_in_chromium("account.mjs").await;
}

async fn run_in_chromium(script: &str) {
    let named = std::env::var("CONSOLE_TEST_CHROMIUM").ok().map(|path| &*path.leak());
    let usual = ["chromium", "chromium-browser", "google-chrome"].into_iter().find(|name| tool(name).is_some());
    let chromium = named.or(usual).unwrap_or("chromium");
    // The console knows only the API, which the other tests hold both engines to.
    needs!(LocalEngine, Tool("node"), Tool("curl"), Tool(chromium));

    let mut node = std::process::Command::new(tool("node").unwrap());
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/web/test").join(script));
    node.arg(shared().await.url()).arg(tool(chromium).unwrap()).args(languages().into_iter().map(Language::name));
    let mut browser_test = Process::spawn(node.env("TMPDIR", scratch("web")).env("CONSOLE_ADMIN_TOKEN", ADMIN_TOKEN));
    let timeout = std::time::Duration::from_secs(600);
    let status = eventually_within(timeout, "the browser test ends", async || browser_test.exited()).await;
    assert!(status.success(), "{}{}", browser_test.stdout(), browser_test.stderr());
}
