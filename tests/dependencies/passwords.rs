//! A password in a mirror's or a proxy's URL opens it for builds, and reaches none of them.

use std::process::Command;

use super::index::{basic, userinfo};
use super::*;
use crate::support::fission::cluster;

/// With characters that a URL must escape.
const PASSWORD: &str = "open/ses@me-42";

/// All that an install script can read of its own environment and files, and of its ancestors'. It leaves out the
/// environment of the tests and the server, which only the double of Fission's builder could read.
const DUMP_ENVIRONMENT: &str = r#"{ env; npm config list; echo; cat ~/.npmrc; p=$$
    while grep -qsa -e ^TOOLCHAIN= -e ^SRC_PKG= -z /proc/$p/environ; do
        cat /proc/$p/environ /proc/$p/cmdline; p=$(sed -n 's/^PPid:\s*//p' /proc/$p/status)
    done
    find . $HOME $SRC_PKG -type f -exec cat {} +; } >$seen 2>&1"#;

fn assert_no_password(text: &str) {
    let encoded = basic(PASSWORD).replace("Basic ", "");
    let found: Vec<_> =
        text.split(['\n', '\0']).filter(|line| line.contains("me-42") || line.contains(&encoded)).collect();
    assert_eq!(found, [""; 0]);
}

/// All that this script prints when it runs as an install script, beside a dependency from the mirror.
async fn printed_by(script: &str, user: &Client) -> String {
    let manifest = json!({"dependencies": {"greeting": "1.0.0"}, "scripts": {"postinstall": "sh look.sh"}});
    let script = format!("seen=$(mktemp)\n{script}\nmv $seen node_modules/seen.txt");
    let main = "module.exports = async () => require('greeting') + ' ' + \
                require('fs').readFileSync(__dirname + '/node_modules/seen.txt', 'latin1');";
    let archive = zip(&[("package.json", &*manifest.to_string()), ("look.sh", &script), ("main.js", main)]);
    user.upload("look", Node, &archive, &[]).await.expect(201);
    user.output("look").await.strip_prefix("hello 1.0.0 ").expect("the dependency was installed").into()
}

#[test]
async fn an_install_script_finds_no_mirrors_password() {
    needs!(OwnServer, Node, Tool("npm"), Tool("curl"));
    let index = Index::start_at("127.0.0.1", Some(PASSWORD));
    let server = server_with(&[("NPM_CONFIG_REGISTRY", format!("{}/npm/", index.url))]).await;
    let user = server.user();
    let asks = r#"mirror=$(npm config get registry); {
        echo "echo: $(curl -s ${mirror}echo)"
        for path in ../account ../npm/..%2Faccount auth/scope.tgz; do echo "$path: $(curl -s --path-as-is $mirror$path)"; done
        echo "publish: $(curl -s -X PUT ${mirror}greeting)"; } >>$seen"#;
    let seen = printed_by(&format!("{DUMP_ENVIRONMENT}\n{asks}"), &user).await;
    assert_no_password(&seen);
    for line in [
        "registry=http://127.0.0.1:",
        "echo: GET /npm/echo",
        "../account: 401",
        "%2Faccount: 401",
        "auth/scope.tgz: 401",
        "publish: 405",
    ] {
        assert!(seen.contains(line), "no {line} in {seen}");
    }
    assert_eq!(index.downloads(), 1);

    let failure = user.upload("greet", Node, &project(Node, "1.9.9", ""), &[]).await.expect_error(400, "1.9.9");
    assert_no_password(&(failure.text() + &server.log()));

    let relay = seen.split("\nregistry=http://").nth(1).unwrap().split('/').next().unwrap();
    if on_fission() {
        // Other tests' builds may have that port by now, but their ports are all in the NetworkPolicy's range.
        let policy = fission::Namespace::of(&user, cluster().await).get("networkpolicies/fission-console").await;
        let (range, port) = (&policy["spec"]["egress"][2]["ports"][1], relay.rsplit(':').next().unwrap());
        assert!((number(&range["port"])..=number(&range["endPort"])).contains(&port.parse().unwrap()), "{range}");
    } else {
        let is_closed = async || std::net::TcpStream::connect(relay).is_err().then_some(());
        eventually("the relay ends with the build", is_closed).await;
    }
}

#[test]
async fn an_install_script_finds_no_proxys_password() {
    needs!(OwnServer, Node, Tool("npm"), Tool("curl"));
    // Only the proxy knows this host.
    let index = Index::start_at("mirror.invalid", None);
    let proxy = proxy::start(PASSWORD);
    let server = server_with(&[
        ("NPM_CONFIG_REGISTRY", format!("{}/npm/", index.url)),
        ("http_proxy", proxy.clone()),
        ("HTTPS_PROXY", proxy.replace("http://", "")),
    ])
    .await;
    let asks = r#"{ echo "tunnel: $(curl -s --proxytunnel --proxy $HTTPS_PROXY $(npm config get registry)echo)"
        echo "error page: $(curl -s http://mirror.invalid:1/)"; } >>$seen"#;
    let seen = printed_by(&format!("{DUMP_ENVIRONMENT}\n{asks}"), &server.user()).await;
    assert_no_password(&seen);
    for line in ["http_proxy=http://127.0.0.1:", "tunnel: GET /npm/echo", "error page: 503"] {
        assert!(seen.contains(line), "no {line} in {seen}");
    }
}

#[test]
async fn a_mirror_with_a_password_is_reached_through_a_proxy_with_another() {
    needs!(OwnServer);
    let index = Index::start_at("mirror.invalid", Some(PASSWORD));
    let server =
        server_with(&[("PIP_INDEX_URL", format!("{}/pip/", index.url)), ("PIP_PROXY", proxy::start("other"))]).await;
    let user = server.user();
    user.upload("greet", Python, &project(Python, "1.0.0", ""), &[]).await.expect(201);
    assert_eq!(user.output("greet").await, "hello 1.0.0");
}

/// Prints its port, and passes what arrives there in TLS on to the port in its argument.
const TLS_FRONT: &str = r#"
import socket, ssl, sys
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("certificate.pem", "key.pem")
listener = context.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True)
print(listener.getsockname()[1], flush=True)
while True:
    try:
        with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as index:
            index.sendall(client.recv(65536))
            client.sendall(index.makefile("rb").read())
    except OSError:
        pass
"#;

#[test]
async fn an_https_mirror_gets_the_password_only_if_its_certificate_is_trusted() {
    needs!(OwnServer, Tool("openssl"));
    let (index, folder) = (Index::start_at("127.0.0.1", Some(PASSWORD)), scratch("tls"));
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=mirror \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    run(Command::new(tool("openssl").unwrap()).args(request.split(' ')).current_dir(&folder));
    let plain_port = index.url.rsplit(':').next().unwrap();
    let front = Process::spawn(Command::new("python3").args(["-c", TLS_FRONT, plain_port]).current_dir(&folder));
    let port: u16 = eventually("it listens", async || front.stdout().strip_suffix('\n')?.parse().ok()).await;
    let url = format!("https://{}127.0.0.1:{port}/pip/", userinfo(Some(PASSWORD)));

    let mut server = server_with(&[("PIP_INDEX_URL", url)]).await;
    let (user, archive) = (server.user(), project(Python, "1.0.0", ""));
    user.upload("greet", Python, &archive, &[]).await.expect_error(400, "build failed");
    assert!(server.log().contains("a mirror or proxy cannot be reached"));
    assert_no_password(&server.log());

    let variable = if on_fission() { "CONSOLE_BUILDER_CA_FILE" } else { "PIP_CERT" };
    server.restart_with(|server| server.env(variable, folder.join("certificate.pem"))).await;
    user.upload("greet", Python, &archive, &[]).await.expect(201);
    assert_eq!(user.output("greet").await, "hello 1.0.0");
}

#[test]
async fn a_lock_file_that_names_the_mirror_installs_with_its_password() {
    needs!(OwnServer, Node, Tool("npm"));
    let index = Index::start_at("127.0.0.1", Some(PASSWORD));
    let server = server_with(&[("NPM_CONFIG_REGISTRY", format!("{}/npm/", index.url))]).await;
    let resolved = format!("{}/npm/greeting-1.0.0.tgz", index.url.replace(&userinfo(Some(PASSWORD)), ""));
    let manifest = json!({"dependencies": {"greeting": "^1.0.0"}});
    let lock = json!({"lockfileVersion": 3,
        "packages": {"": manifest, "node_modules/greeting": {"version": "1.0.0", "resolved": resolved}}});
    let archive = zip(&[
        ("package.json", manifest.to_string()),
        ("package-lock.json", lock.to_string()),
        ("main.js", "module.exports = async () => require('greeting');".into()),
    ]);
    let user = server.user();
    user.upload("greet", Node, &archive, &[]).await.expect(201);
    assert_eq!(user.output("greet").await, "hello 1.0.0");
}

#[test]
async fn every_languages_mirror_works_with_its_password() {
    needs!(OwnServer, LocalEngine, Tool("npm"), Tool("composer"), Tool("bundle"));
    let index = Index::start_at("127.0.0.1", Some(PASSWORD));
    let server = server_using(&index).await;
    for language in languages() {
        let user = server.user();
        user.upload("greet", language, &project(language, "1.0.0", ""), &[]).await.expect(201);
        assert_eq!(user.output("greet").await, "hello 1.0.0", "{language}");
    }
    // These manifests are code, or can name some.
    for (language, manifest, text) in [
        (Ruby, "Gemfile", "gem 'greeting'\nraise ENV.to_h.inspect + File.read(Dir.home + '/.bundle/config')".to_owned()),
        (Php, "composer.json", json!({"autoload": {"files": []}, "scripts": {"post-install-cmd": "env; cat ~/.composer/config.json; false", "post-update-cmd": "@post-install-cmd"}}).to_string()),
    ] {
        let archive = zip(&[(manifest, text), (&format!("main.{}", language.extension()), says_in(language, "hi"))]);
        let log = server.user().upload("greet", language, &archive, &[]).await.expect(400).text();
        assert!(log.contains("http://127.0.0.1:"), "{log}");
        assert_no_password(&log);
    }
}

#[test]
async fn a_password_that_cannot_be_kept_from_a_build_fails_it() {
    needs!(OwnServer);
    let server = server_with(&[("PIP_PROXY", format!("socks5://{}127.0.0.1:1", userinfo(Some(PASSWORD))))]).await;
    let upload = server.user().upload("greet", Python, &project(Python, "1.0.0", ""), &[]).await;
    assert_no_password(&upload.expect_error(400, "PIP_PROXY: only an http or https URL may have a password").text());
}
