//! Dependencies are installed at deploy, from the mirror that the operator named.

pub mod index;
mod passwords;
mod proxy;

use std::fs;

use crate::support::*;
use index::{Index, VERSIONS};

/// Each tool's mirror is named in one of the ways that operators use: by a variable, or in the tool's own file.
async fn server_using(index: &Index) -> Server {
    let (settings, url) = (scratch("settings"), &index.url);
    fs::write(settings.join("npmrc"), format!("registry={url}/npm/\n")).unwrap();
    let composer =
        json!({"repositories": [{"type": "composer", "url": format!("{url}/composer")}, {"packagist.org": false}]});
    fs::write(settings.join("config.json"), composer.to_string()).unwrap();
    Server::builder()
        .env("PIP_INDEX_URL", format!("{url}/pip/"))
        .env("NPM_CONFIG_USERCONFIG", settings.join("npmrc"))
        .env("GOPROXY", format!("{url}/go"))
        .env("BUNDLE_MIRROR__ALL", format!("{url}/ruby/"))
        .env("GOSUMDB", "off")
        .env("COMPOSER_HOME", settings)
        .env("no_proxy", "127.0.0.1")
        .start()
        .await
}

/// A server on this run's engine whose builds are given these variables.
pub async fn server_with(variables: &[(&str, String)]) -> Server {
    builder_with(variables).start().await
}

pub fn builder_with(variables: &[(&str, String)]) -> Builder {
    let pairs: Vec<_> = variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let server = Server::builder();
    if on_fission() { server.flag("--builder-env", pairs.join(" ")) } else { server.envs(variables.to_vec()) }
}

/// A function that answers with the text of this version of `greeting`, and then `suffix`.
pub fn project(language: Language, version: &str, suffix: &str) -> Vec<u8> {
    zip(&match language {
        Python => [
            ("requirements.txt", format!("greeting=={version}\n")),
            ("main.py", format!("import greeting\ndef main(): return greeting.TEXT + '{suffix}'")),
        ],
        Node => [
            ("package.json", json!({"dependencies": {"greeting": version}, "scripts": {"test": "false"}}).to_string()),
            ("main.js", format!("module.exports = async () => require('greeting') + '{suffix}';")),
        ],
        Go => [
            ("go.mod", format!("module function\ngo 1.21\nrequire example.test/greeting v{version}\n")),
            (
                "main.go",
                format!(
                    r#"package main
                    import ("fmt"; "net/http"; "example.test/greeting")
                    func Handler(w http.ResponseWriter, r *http.Request) {{ fmt.Fprint(w, greeting.Text + "{suffix}") }}"#
                ),
            ),
        ],
        Php => [
            (
                "composer.json",
                json!({"require": {"test/greeting": version}, "config": {"secure-http": false}}).to_string(),
            ),
            ("main.php", format!("<?php function handler() {{ return GREETING . '{suffix}'; }}")),
        ],
        Ruby => [
            ("Gemfile", format!("source 'http://127.0.0.1:1'\ngem 'greeting', '{version}'")),
            ("main.rb", format!("require 'greeting'\ndef handler = GREETING + '{suffix}'")),
        ],
    })
}

async fn installs_from_the_mirror(language: Language) {
    let index = Index::start();
    let server = server_using(&index).await;
    let (user, neighbour, [old, new]) = (server.user(), server.user(), VERSIONS);
    let update = |archive| user.put("functions/greet/archive").form(form(&[], "archive", archive));

    user.upload("greet", language, &project(language, old, ""), &[]).await.expect(201);
    assert_eq!((user.output("greet").await, index.downloads()), (format!("hello {old}"), 1));

    // New code with the same manifest downloads nothing.
    update(project(language, old, "!")).await.expect(200);
    assert_eq!((user.output("greet").await, index.downloads()), (format!("hello {old}!"), 1));

    // Another tenant gets nothing that the first one's build wrote.
    neighbour.upload("greet", language, &project(language, old, ""), &[]).await.expect(201);
    assert_eq!((neighbour.output("greet").await, index.downloads()), (format!("hello {old}"), 2));

    let failure = update(project(language, "1.9.9", "")).await.expect_error(400, "1.9.9").json();
    assert_eq!(failure["code"], "build_failed");
    assert_eq!(user.output("greet").await, format!("hello {old}!"));

    update(project(language, new, "")).await.expect(200);
    assert_eq!((user.output("greet").await, index.downloads()), (format!("hello {new}"), 3));
}

#[test]
async fn requirements_txt() {
    needs!(OwnServer, LocalEngine);
    installs_from_the_mirror(Python).await;
}

#[test]
async fn package_json() {
    needs!(OwnServer, LocalEngine, Node, Tool("npm"));
    installs_from_the_mirror(Node).await;
}

#[test]
async fn go_mod() {
    needs!(OwnServer, LocalEngine, Go);
    installs_from_the_mirror(Go).await;
}

#[test]
async fn go_sum_is_completed_for_fissions_builder() {
    needs!(OwnServer, FissionEngine, Tool("go"));
    let index = Index::start();
    let settings = format!("GOPROXY={}/go no_proxy=127.0.0.1", index.url);
    let server = Server::builder().flag("--builder-env", settings).start().await;
    server.user().upload("greet", Go, &project(Go, VERSIONS[0], ""), &[]).await.expect(201);
    assert_eq!(index.downloads(), 1);
}

#[test]
async fn composer_json() {
    needs!(OwnServer, LocalEngine, Php, Tool("composer"));
    installs_from_the_mirror(Php).await;
}

#[test]
async fn gemfile() {
    needs!(OwnServer, LocalEngine, Ruby, Tool("bundle"));
    installs_from_the_mirror(Ruby).await;
}

#[test]
async fn vendored_go_modules_need_no_network() {
    needs!(Go);
    let archive = zip(&[
        ("go.mod", "module function\ngo 1.21\nrequire example.test/greeting v1.0.0\n"),
        ("vendor/modules.txt", "# example.test/greeting v1.0.0\n## explicit\nexample.test/greeting\n"),
        ("vendor/example.test/greeting/greeting.go", "package greeting\nconst Text = \"vendored\""),
        (
            "main.go",
            r#"package main
            import ("fmt"; "net/http"; "example.test/greeting")
            func Handler(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, greeting.Text) }"#,
        ),
    ]);
    let user = shared().await.user();
    user.upload("greet", Go, &archive, &[]).await.expect(201);
    assert_eq!(user.output("greet").await, "vendored");
}

/// A Node function whose install runs `script`.
fn installing(script: &str) -> Vec<u8> {
    with_install_script(&says_in(Node, "hello"), script)
}

#[test]
async fn a_ttl_starts_after_the_build() {
    needs!(Node, Tool("npm"));
    let (user, asked_at) = (shared().await.user(), chrono::Utc::now());
    let created = user.upload("slow", Node, &installing("sleep 4"), &[("ttl", "1h")]).await.expect(201).json();
    // The stored time has no fraction of a second.
    assert!((instant(&created["expires_at"]) - asked_at).num_seconds() >= 3600 + 3, "asked at {asked_at}: {created}");
}

#[test]
async fn a_build_gets_the_operators_mirror_but_not_the_token_beside_it() {
    needs!(OwnServer, LocalEngine, Node, Tool("npm"));
    let npmrc = scratch("settings").join("npmrc");
    fs::write(&npmrc, "@acme:registry=http://127.0.0.1:1/\n//127.0.0.1:1/:_authToken=operators-token\n").unwrap();
    let server =
        Server::builder().env("NPM_CONFIG_USERCONFIG", npmrc).env("NPM_TOKEN", "operators-token").start().await;
    let archive = installing("tr '\\0' '\\n' </proc/1/environ; cat ~/.npmrc; false");
    let log = server.user().upload("greet", Node, &archive, &[]).await.expect(400).text();
    assert!(log.contains("@acme:registry=http://127.0.0.1:1/") && !log.contains("operators-token"), "{log}");
}

#[test]
async fn a_build_that_passes_a_limit_is_stopped_and_leaves_nothing() {
    needs!(OwnServer, LocalEngine, Node, Tool("npm"));
    for (flag, limit, script, cause) in [
        ("--build-time", "1s", "sleep 300", "stopped after 1s"),
        ("--build-disk", "1Mi", "head -c 2M /dev/urandom >big; sleep 300", "disk space: its limit is 1 MB"),
        (
            "--build-memory",
            "200Mi",
            "node -e 'globalThis.held = Buffer.alloc(3e8, 1); setTimeout(Date, 3e5)'",
            "its limit is 200 MB",
        ),
    ] {
        let server = Server::builder().flag(flag, limit).start().await;
        server.user().upload("greet", Node, &installing(script), &[]).await.expect_error(400, cause);
        let folders = || server.data_dir().join("run").read_dir().unwrap().flatten();
        eventually("its folder goes", async || {
            folders().all(|folder| !folder.path().join("source").exists()).then_some(())
        })
        .await;
    }
}
