//! The web console: how its files are served, and its end-to-end tests in Chromium and Firefox (`src/web/test`).

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;
use crate::tokens::checking;
use crate::tokens::issuer::{AUDIENCE, ISSUER};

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
    // The other scripts run on one engine: the console knows only the API, which other tests hold both engines to.
    run_script("single-tab.mjs", chromium(), shared().await, &[]).await;
}

#[test]
async fn two_tabs_keep_each_others_changes_and_sign_out_together() {
    needs!(LocalEngine, OwnServer, Node, Tool("npm"));
    // Its builds wait until the script lets them go on, which would hold up other tests' builds on the shared server.
    let (chromium, server) = (chromium(), Server::builder().start().await);
    run_script("two-tabs.mjs", chromium, &server, &[("DATA_DIR", server.data_dir().to_str().unwrap())]).await;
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

#[test]
async fn keys_secrets_jobs_and_filters_work_in_chromium() {
    run_in_chromium("teams.mjs").await;
}

#[test]
async fn state_is_listed_edited_and_deleted_in_chromium() {
    run_in_chromium("state.mjs").await;
}

#[test]
async fn failures_are_told_truly_in_russian_and_on_a_phone_in_chromium() {
    run_in_chromium("failures.mjs").await;
}

#[test]
async fn the_overview_agrees_with_the_server_in_chromium() {
    run_in_chromium("overview.mjs").await;
}

#[test]
async fn a_jwt_signs_in_and_its_expiry_loses_no_edit_in_chromium() {
    needs!(LocalEngine, OwnServer, Tool("openssl"));
    let (chromium, folder) = (chromium(), scratch("issuer"));
    for arguments in ["genpkey -algorithm ed25519 -out key.pem", "pkey -in key.pem -pubout -out public.pem"] {
        assert!(Command::new("openssl").args(arguments.split(' ')).current_dir(&folder).status().unwrap().success());
    }
    let server = checking("--jwt-public-key", folder.join("public.pem")).start().await;
    let key = folder.join("key.pem");
    let issuer = [("JWT_KEY", key.to_str().unwrap()), ("JWT_ISSUER", ISSUER), ("JWT_AUDIENCE", AUDIENCE)];
    run_script("jwt.mjs", chromium, &server, &issuer).await;
}

#[test]
async fn the_main_path_works_in_firefox() {
    needs!(LocalEngine, OwnServer);
    run_script("firefox.mjs", browser("CONSOLE_TEST_FIREFOX", &["firefox-esr", "firefox"]), shared().await, &[]).await;
}

/// The one that the variable names, or else the first of these on `PATH`.
fn browser(variable: &str, names: &[&'static str]) -> PathBuf {
    let named = std::env::var(variable).ok().map(|path| &*path.leak());
    let name = named.or(names.iter().copied().find(|name| tool(name).is_some())).unwrap_or(names[0]);
    needs!(Tool("node"), Tool("curl"), Tool(name));
    tool(name).unwrap()
}

fn chromium() -> PathBuf {
    browser("CONSOLE_TEST_CHROMIUM", &["chromium", "chromium-browser", "google-chrome"])
}

async fn run_in_chromium(script: &str) {
    needs!(LocalEngine);
    run_script(script, chromium(), shared().await, &[]).await;
}

async fn run_script(script: &str, browser: PathBuf, server: &Server, variables: &[(&str, &str)]) {
    let mut node = Command::new(tool("node").unwrap());
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/web/test").join(script));
    node.arg(server.url()).arg(browser).args(languages().into_iter().map(Language::name));
    node.envs(variables.iter().copied());
    let mut browser_test = Process::spawn(node.env("TMPDIR", scratch("web")).env("CONSOLE_ADMIN_TOKEN", ADMIN_TOKEN));
    let timeout = std::time::Duration::from_secs(600);
    let status = eventually_within(timeout, "the browser test ends", async || browser_test.exited()).await;
    assert!(status.success(), "{}{}", browser_test.stdout(), browser_test.stderr());
}
